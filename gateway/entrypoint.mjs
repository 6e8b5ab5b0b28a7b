// Turns the keys of the box's Secret into OpenClaw's configuration, then becomes OpenClaw.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";

const CONFIG = "/tmp/openclaw.json";
const OPENCLAW = "/usr/local/lib/node_modules/openclaw/openclaw.mjs";
const REQUIRED = ["TELEGRAM_BOT_TOKEN", "KIMI_API_KEY", "KIMI_BASE_URL", "OPENCLAW_MODEL"];

const missing = REQUIRED.filter((name) => !process.env[name]);
if (missing.length) {
  console.error(`the agent cannot start without ${missing.join(", ")}; check the Secret openclaw-config`);
  process.exit(78);
}

// Seeing KIMI_API_KEY, OpenClaw would try to download a plugin, and hang where it has no route out.
const { KIMI_API_KEY: proxyToken, ...env } = process.env;
const model = env.OPENCLAW_MODEL;
const allowFrom = (env.TELEGRAM_ALLOW_FROM ?? "").match(/[^,\s]+/g) ?? [];

const config = {
  gateway: { mode: "local", bind: "lan", controlUi: { enabled: false } },
  update: { checkOnStart: false },
  agents: { defaults: { model: { primary: `proxy/${model}` }, thinkingDefault: env.OPENCLAW_THINKING || undefined } },
  channels: {
    telegram: {
      enabled: true,
      // OpenClaw rejects an empty allow-list.
      dmPolicy: allowFrom.length ? "allowlist" : "disabled",
      allowFrom,
      groupPolicy: allowFrom.length ? "allowlist" : "disabled",
      apiRoot: env.TELEGRAM_API_ROOT || undefined,
    },
  },
  models: {
    mode: "merge",
    catalogRefresh: { enabled: false },
    providers: {
      proxy: {
        baseUrl: env.KIMI_BASE_URL,
        // OpenClaw expands this itself, so the file holds no secret.
        apiKey: "${PROXY_TOKEN}",
        api: "openai-completions",
        models: [{ id: model, name: model, reasoning: true, contextWindow: 128000, maxTokens: 8192 }],
      },
    },
  },
};
writeFileSync(CONFIG, JSON.stringify(config));

process.execve(process.execPath, [process.execPath, OPENCLAW, "gateway"], {
  ...env,
  PROXY_TOKEN: proxyToken,
  OPENCLAW_CONFIG_PATH: CONFIG,
  OPENCLAW_CONFIG_READONLY: "1",
  OPENCLAW_GATEWAY_TOKEN: randomBytes(32).toString("hex"),
  OPENCLAW_DISABLE_BONJOUR: "1",
  OPENCLAW_NO_RESPAWN: "1",
  OPENCLAW_OFFLINE: "1",
});
