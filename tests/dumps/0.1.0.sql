--
-- PostgreSQL database dump
--

\restrict dlh099GHGjXILLqlWDTncUbkr7x4tEgZWEVyk2y24M0WmOF1ScbPsBiCIi0n0sw

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: box_status; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.box_status AS ENUM (
    'pending',
    'provisioning',
    'active',
    'updating',
    'suspended',
    'unhealthy',
    'destroying',
    'destroyed'
);


--
-- Name: job_status; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.job_status AS ENUM (
    'queued',
    'running',
    'complete',
    'failed'
);


--
-- Name: job_type; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.job_type AS ENUM (
    'provision',
    'update',
    'destroy',
    'suspend',
    'reactivate',
    'resize',
    'health_check',
    'update_connections',
    'restart',
    'rotate_token',
    'repair',
    'unknown',
    'upgrade',
    'adopt',
    'restore',
    'move'
);


--
-- Name: subscription_status; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.subscription_status AS ENUM (
    'trialing',
    'active',
    'past_due',
    'suspended',
    'cancelled'
);


--
-- Name: tier; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.tier AS ENUM (
    'starter',
    'pro',
    'team'
);


--
-- Name: claw_announce_box(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.claw_announce_box() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NEW.status NOT IN ('destroying', 'destroyed') OR NOT EXISTS (
        SELECT FROM boxes WHERE customer_id = NEW.customer_id AND status NOT IN ('destroying', 'destroyed')
    ) THEN
        PERFORM pg_notify('claw_boxes', claw_box_event(NEW)::text);
    END IF;
    RETURN NULL;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: boxes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.boxes (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    subscription_id uuid,
    k8s_namespace text NOT NULL,
    telegram_user_ids bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    language text DEFAULT 'en'::text NOT NULL,
    model text DEFAULT 'kimi-coding/k2p5'::text NOT NULL,
    thinking_level text DEFAULT 'medium'::text NOT NULL,
    status public.box_status DEFAULT 'pending'::public.box_status NOT NULL,
    health_failures integer DEFAULT 0 NOT NULL,
    last_seen timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    activated_at timestamp with time zone,
    last_updated timestamp with time zone,
    destroyed_at timestamp with time zone,
    revision_id bigint,
    holds text[] DEFAULT '{}'::text[] NOT NULL,
    proxy_token_id uuid,
    settled boolean DEFAULT true NOT NULL,
    problem text,
    version bigint DEFAULT 0 NOT NULL,
    purged_at timestamp with time zone,
    told text,
    last_sweep text,
    boost_millicores integer,
    boost_until timestamp with time zone,
    adopted text,
    agenda jsonb DEFAULT '{}'::jsonb NOT NULL,
    room jsonb DEFAULT '[]'::jsonb NOT NULL
);


--
-- Name: claw_box_event(public.boxes); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.claw_box_event(box public.boxes) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_build_object(
        'customer_id', box.customer_id, 'box_id', box.id, 'status', box.status, 'holds', box.holds,
        'version', box.version, 'tier', (SELECT spec -> 'tier' FROM claw_revisions WHERE id = box.revision_id)
    )
$$;


--
-- Name: _yoyo_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._yoyo_log (
    id character varying(36) NOT NULL,
    migration_hash character varying(64),
    migration_id character varying(255),
    operation character varying(10),
    username character varying(255),
    hostname character varying(255),
    comment character varying(255),
    created_at_utc timestamp without time zone
);


--
-- Name: _yoyo_migration; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._yoyo_migration (
    migration_hash character varying(64) NOT NULL,
    migration_id character varying(255),
    applied_at_utc timestamp without time zone
);


--
-- Name: _yoyo_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._yoyo_version (
    version integer NOT NULL,
    installed_at_utc timestamp without time zone
);


--
-- Name: claw_pauses; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_pauses (
    id bigint NOT NULL,
    customer_id uuid,
    target text,
    reason text NOT NULL,
    actor text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    until timestamp with time zone
);


--
-- Name: claw_active_pauses; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.claw_active_pauses AS
 SELECT id,
    customer_id,
    target,
    reason,
    actor,
    created_at,
    until
   FROM public.claw_pauses
  WHERE ((until IS NULL) OR (until > now()));


--
-- Name: claw_billing; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_billing (
    customer_id uuid NOT NULL,
    funding jsonb DEFAULT '{}'::jsonb NOT NULL,
    hints bigint DEFAULT 0 NOT NULL,
    reviewed bigint DEFAULT 0 NOT NULL,
    due_at timestamp with time zone,
    failures integer DEFAULT 0 NOT NULL
);


--
-- Name: claw_bots; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_bots (
    bot_id bigint NOT NULL,
    customer_id uuid NOT NULL
);


--
-- Name: claw_catalog_file; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_catalog_file (
    digest text NOT NULL
);


--
-- Name: claw_catalogs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_catalogs (
    version integer NOT NULL,
    digest text NOT NULL,
    document jsonb NOT NULL,
    actor text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: claw_chains; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_chains (
    chain text NOT NULL,
    customer_id uuid NOT NULL,
    run_id text NOT NULL,
    signals bigint NOT NULL
);


--
-- Name: claw_order; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_order
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_commands; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_commands (
    job_id uuid NOT NULL,
    customer_id uuid NOT NULL,
    content jsonb NOT NULL,
    staged bigint DEFAULT nextval('public.claw_order'::regclass) NOT NULL,
    "position" bigint,
    touched_at timestamp with time zone DEFAULT now() NOT NULL,
    revision_before bigint,
    failure text,
    progress text
);


--
-- Name: claw_incident_customers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_incident_customers (
    incident_id bigint NOT NULL,
    customer_id uuid NOT NULL
);


--
-- Name: claw_incidents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_incidents (
    id bigint NOT NULL,
    cause text NOT NULL,
    message text NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    last_alert_at timestamp with time zone NOT NULL,
    resolved_at timestamp with time zone
);


--
-- Name: claw_incidents_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_incidents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_incidents_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_incidents_id_seq OWNED BY public.claw_incidents.id;


--
-- Name: claw_outbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_outbox (
    "position" bigint NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    channel text NOT NULL,
    customer_id uuid,
    content jsonb NOT NULL
);


--
-- Name: claw_outbox_position_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_outbox_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_outbox_position_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_outbox_position_seq OWNED BY public.claw_outbox."position";


--
-- Name: claw_parked; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_parked (
    customer_id uuid NOT NULL,
    pause_id bigint NOT NULL,
    woken_at timestamp with time zone
);


--
-- Name: claw_pauses_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_pauses_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_pauses_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_pauses_id_seq OWNED BY public.claw_pauses.id;


--
-- Name: claw_pins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_pins (
    customer_id uuid NOT NULL,
    actor text NOT NULL
);


--
-- Name: claw_releases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_releases (
    name text NOT NULL,
    content jsonb NOT NULL,
    version integer NOT NULL
);


--
-- Name: claw_repositories; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_repositories (
    id uuid NOT NULL,
    box_id uuid NOT NULL,
    store text NOT NULL,
    region text NOT NULL
);


--
-- Name: claw_revisions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_revisions (
    id bigint NOT NULL,
    box_id uuid NOT NULL,
    spec jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: claw_revisions_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_revisions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_revisions_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_revisions_id_seq OWNED BY public.claw_revisions.id;


--
-- Name: claw_rollout_boxes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_rollout_boxes (
    rollout_id bigint NOT NULL,
    box_id uuid NOT NULL,
    customer_id uuid NOT NULL,
    target text NOT NULL,
    wave integer NOT NULL,
    from_release text NOT NULL,
    state text DEFAULT 'upgrading'::text NOT NULL,
    job_id uuid NOT NULL,
    upgraded_at timestamp with time zone,
    proven boolean DEFAULT false NOT NULL,
    problem text
);


--
-- Name: claw_rollouts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_rollouts (
    id bigint NOT NULL,
    policy jsonb NOT NULL,
    state text DEFAULT 'running'::text NOT NULL,
    reason text,
    active boolean DEFAULT true NOT NULL,
    wave integer DEFAULT 0 NOT NULL,
    wave_kind text,
    wave_size integer DEFAULT 0 NOT NULL,
    forgiven integer DEFAULT 0 NOT NULL,
    actor text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: claw_rollouts_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_rollouts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_rollouts_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_rollouts_id_seq OWNED BY public.claw_rollouts.id;


--
-- Name: claw_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_runs (
    id uuid NOT NULL,
    customer_id uuid NOT NULL,
    box_id uuid NOT NULL,
    key text,
    schedule_id uuid,
    actor text NOT NULL,
    recipe jsonb NOT NULL,
    prompt text NOT NULL,
    profile_digest text NOT NULL,
    payload_digest text NOT NULL,
    state text DEFAULT 'Queued'::text NOT NULL,
    target text,
    room jsonb,
    cancelled boolean DEFAULT false NOT NULL,
    receipt_at timestamp with time zone,
    job_digest text,
    job_uid text,
    summary text,
    output text,
    unclean boolean DEFAULT false NOT NULL,
    cleaned boolean DEFAULT false NOT NULL,
    "position" bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    ended_at timestamp with time zone
);


--
-- Name: claw_runs_position_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.claw_runs_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: claw_runs_position_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.claw_runs_position_seq OWNED BY public.claw_runs."position";


--
-- Name: claw_salvaged_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_salvaged_runs (
    run_id text NOT NULL
);


--
-- Name: claw_schedules; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_schedules (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    content jsonb NOT NULL,
    last_skip text,
    deleted boolean DEFAULT false NOT NULL,
    synced boolean DEFAULT true NOT NULL
);


--
-- Name: claw_secrets; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_secrets (
    id uuid NOT NULL,
    customer_id uuid NOT NULL,
    ciphertext bytea NOT NULL
);


--
-- Name: claw_setup_mails; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_setup_mails (
    customer_id uuid NOT NULL,
    asked_at timestamp with time zone NOT NULL
);


--
-- Name: claw_snapshots; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_snapshots (
    name text NOT NULL,
    customer_id uuid NOT NULL,
    box_id uuid NOT NULL,
    repository_id uuid,
    reason text NOT NULL,
    release text,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);


--
-- Name: claw_stripe_links; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claw_stripe_links (
    subscription_id text NOT NULL,
    stripe_customer_id text NOT NULL,
    customer_id uuid NOT NULL
);


--
-- Name: customers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.customers (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    email text NOT NULL,
    stripe_customer_id text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    deleted_at timestamp with time zone
);


--
-- Name: operator_jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.operator_jobs (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    box_id uuid,
    job_type public.job_type NOT NULL,
    status public.job_status DEFAULT 'queued'::public.job_status NOT NULL,
    payload jsonb DEFAULT '{}'::jsonb NOT NULL,
    error_log text,
    started_at timestamp with time zone,
    completed_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    command_id text,
    actor text,
    note text,
    digest text,
    catalog_version integer
);


--
-- Name: proxy_tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.proxy_tokens (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    box_id uuid NOT NULL,
    token_hash text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone
);


--
-- Name: subscriptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.subscriptions (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    stripe_subscription_id text,
    stripe_price_id text,
    tier public.tier NOT NULL,
    status public.subscription_status DEFAULT 'active'::public.subscription_status NOT NULL,
    tokens_limit bigint NOT NULL,
    current_period_start timestamp with time zone,
    current_period_end timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    stripe_status text
);


--
-- Name: usage_events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_events (
    id bigint NOT NULL,
    customer_id uuid NOT NULL,
    box_id uuid NOT NULL,
    "timestamp" timestamp with time zone DEFAULT now() NOT NULL,
    model text NOT NULL,
    prompt_tokens integer NOT NULL,
    completion_tokens integer NOT NULL,
    total_tokens integer GENERATED ALWAYS AS ((prompt_tokens + completion_tokens)) STORED,
    request_id text
);


--
-- Name: usage_events_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.usage_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: usage_events_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.usage_events_id_seq OWNED BY public.usage_events.id;


--
-- Name: usage_monthly; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_monthly (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    customer_id uuid NOT NULL,
    period_start timestamp with time zone NOT NULL,
    period_end timestamp with time zone NOT NULL,
    tokens_used bigint DEFAULT 0 NOT NULL,
    tokens_limit bigint NOT NULL,
    reset_at timestamp with time zone
);


--
-- Name: yoyo_lock; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.yoyo_lock (
    locked integer DEFAULT 1 NOT NULL,
    ctime timestamp without time zone,
    pid integer NOT NULL
);


--
-- Name: claw_incidents id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_incidents ALTER COLUMN id SET DEFAULT nextval('public.claw_incidents_id_seq'::regclass);


--
-- Name: claw_outbox position; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_outbox ALTER COLUMN "position" SET DEFAULT nextval('public.claw_outbox_position_seq'::regclass);


--
-- Name: claw_pauses id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_pauses ALTER COLUMN id SET DEFAULT nextval('public.claw_pauses_id_seq'::regclass);


--
-- Name: claw_revisions id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_revisions ALTER COLUMN id SET DEFAULT nextval('public.claw_revisions_id_seq'::regclass);


--
-- Name: claw_rollouts id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_rollouts ALTER COLUMN id SET DEFAULT nextval('public.claw_rollouts_id_seq'::regclass);


--
-- Name: claw_runs position; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_runs ALTER COLUMN "position" SET DEFAULT nextval('public.claw_runs_position_seq'::regclass);


--
-- Name: usage_events id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_events ALTER COLUMN id SET DEFAULT nextval('public.usage_events_id_seq'::regclass);


--
-- Data for Name: _yoyo_log; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._yoyo_log (id, migration_hash, migration_id, operation, username, hostname, comment, created_at_utc) FROM stdin;
\.


--
-- Data for Name: _yoyo_migration; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._yoyo_migration (migration_hash, migration_id, applied_at_utc) FROM stdin;
da4bc60071199498b01581da93da349039f801984a174f82ff8a130a45381a8c	0001_platform	2027-01-02 16:55:42.238876
58495bf40d74b33fd827d13c36814c0ff1ea11243502ac8f23b456f04f85964e	0002_lifecycle	2027-01-02 16:55:42.266661
9109fecb80df8342b88cc1e47d90699a253aa8a7b0ff2b15981f406826664499	0003_billing_and_health	2027-01-02 16:55:42.287874
2b72ecf040277af5950b189055eefc46fca8ba1d8925afa069cb88eb5c2bee71	0004_fast_start	2027-01-02 16:55:42.297091
de6b5065af7b57ffcadd33087a5c40dd76231966dd255160640e44ecd6cbf5f9	0005_fleet_changes	2027-01-02 16:55:42.319123
5ed05dbe72d9e195d5c04c55f2b637f7990df65cd445f6cf30b7eb99974a6e06	0006_web	2027-01-02 16:55:42.337941
eddd1d90e2688a970c6252c6e153fb227dc2ceaf1641731bba01a6a8da20ad7e	0007_runs_and_backups	2027-01-02 16:55:42.361964
\.


--
-- Data for Name: _yoyo_version; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._yoyo_version (version, installed_at_utc) FROM stdin;
2	2027-01-02 16:55:42.169168
\.


--
-- Data for Name: boxes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.boxes (id, customer_id, subscription_id, k8s_namespace, telegram_user_ids, language, model, thinking_level, status, health_failures, last_seen, created_at, activated_at, last_updated, destroyed_at, revision_id, holds, proxy_token_id, settled, problem, version, purged_at, told, last_sweep, boost_millicores, boost_until, adopted, agenda, room) FROM stdin;
3f9f5462-4355-424e-ab39-9e678953d9bb	16ec3a13-d381-4822-b119-4ae19c7a26d6	2bea1d1c-0cbd-43c8-aaab-599ff502789f	customer-16ec3a13-d381-4822-b119-4ae19c7a26d6	{424242424}	en	kimi-coding/k2p5	medium	suspended	0	2027-01-02 16:56:15.967234+00	2027-01-02 16:56:11.621915+00	2027-01-02 16:56:15.967234+00	2027-01-02 16:56:25.787891+00	\N	12	{billing}	5ede995d-7075-43aa-8679-5e5798402fa9	t	\N	53	\N	suspended	\N	\N	\N	\N	{"back": null, "errands": [], "afterwards": []}	[]
4886d0ce-6f88-4069-837b-b6dfffac4e39	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	dd9a0a64-4d4c-4584-a504-b7563dcbc4be	customer-65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	{424242424}	en	other/model	medium	destroyed	0	2027-01-02 16:55:51.757507+00	2027-01-02 16:55:45.275504+00	2027-01-02 16:55:45.590136+00	2027-01-02 16:56:02.265949+00	2027-01-02 16:56:02.265949+00	4	{}	\N	t	\N	26	\N	active	\N	\N	\N	\N	{"back": null, "errands": [], "afterwards": []}	[]
feafddd8-d434-4e83-b365-38078ca10c8e	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	90edd903-0b40-43f4-9f4a-ddea7f2274b8	customer-b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	{424242424}	en	kimi-coding/k2p5	medium	active	0	2027-01-02 16:56:24.640749+00	2027-01-02 16:56:03.330591+00	2027-01-02 16:56:04.586529+00	2027-01-02 16:56:24.640749+00	\N	11	{}	a79bf408-6276-4981-a8db-afe682a787d6	t	\N	49	\N	active	01a2d754-a268-79fa-ac8c-7d414299b1f3	\N	\N	\N	{"back": null, "errands": [], "afterwards": []}	[]
aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	c97214b2-7530-4b6a-857d-9a7163ec2145	34145f2b-b9c5-4b2d-9442-7addc33aeb1e	customer-c97214b2-7530-4b6a-857d-9a7163ec2145	{424242424}	en	kimi-coding/k2p5	medium	destroyed	0	2027-01-02 16:56:39.029256+00	2027-01-02 16:56:37.492482+00	2027-01-02 16:56:37.703099+00	2027-01-02 16:56:49.884832+00	2027-01-02 16:56:49.884832+00	16	{}	\N	t	\N	71	\N	active	\N	\N	\N	\N	{"back": null, "errands": [], "afterwards": []}	[]
c4186864-64ba-44d1-bfa6-0385159249b6	6dd61603-8b9d-49bd-857a-df48d9c3a492	\N	customer-6dd61603-8b9d-49bd-857a-df48d9c3a492	{424242424}	en	kimi-coding/k2p5	medium	pending	0	\N	2027-01-02 16:56:50.975787+00	\N	\N	\N	17	{}	\N	t	\N	72	\N	\N	\N	\N	\N	\N	{}	[]
725bb1cf-d02e-463b-b3bc-a0123f9d4f78	977b188d-da05-4b36-861f-d6f819674246	b118573f-8e2e-48b5-ae8b-4488fe23ca71	customer-977b188d-da05-4b36-861f-d6f819674246	{424242424}	en	kimi-coding/k2p5	medium	active	0	2027-01-02 16:56:27.271409+00	2027-01-02 16:56:27.044998+00	2027-01-02 16:56:27.271409+00	2027-01-02 16:56:27.271409+00	\N	14	{}	69cd32c3-b217-4764-a04f-aa6b065f1a69	t	\N	58	\N	active	\N	\N	\N	\N	{"back": null, "errands": [], "afterwards": []}	[]
\.


--
-- Data for Name: claw_billing; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_billing (customer_id, funding, hints, reviewed, due_at, failures) FROM stdin;
16ec3a13-d381-4822-b119-4ae19c7a26d6	{"note": null, "plan": {"id": "sub_c1b8609167fa43cfcaa4bdf8", "tier": "starter", "status": "canceled", "created": "2027-01-02T16:56:11Z", "ended_at": "2027-01-02T16:56:16Z", "price_id": "price_4ff9961269bf76", "cancel_at": null, "ever_paid": true, "invoice_id": "in_8d04cd81559f71ee8810c8a2", "period_end": "2027-02-01T16:56:16Z", "invoice_due": "2027-01-02T16:56:16Z", "ended_unpaid": true, "period_start": "2027-01-02T16:56:16Z", "tokens_limit": 1000000, "failed_attempts": 0, "stripe_customer_id": "cus_e56913effe4508216f5d30c1"}, "by_hand": [], "delete_at": "2027-01-09T16:56:16Z", "setup_asked": null, "past_due_since": null, "deletion_warned": false, "last_warned_attempt": "in_8d04cd81559f71ee8810c8a2/1"}	18	18	2027-01-07 16:56:16+00	0
\.


--
-- Data for Name: claw_bots; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_bots (bot_id, customer_id) FROM stdin;
374548070922154	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c
821555650284047	16ec3a13-d381-4822-b119-4ae19c7a26d6
31884834645907	977b188d-da05-4b36-861f-d6f819674246
109085986911218	6dd61603-8b9d-49bd-857a-df48d9c3a492
\.


--
-- Data for Name: claw_catalog_file; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_catalog_file (digest) FROM stdin;
b0dc8ff5fe617149e04568b1748848eb
\.


--
-- Data for Name: claw_catalogs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_catalogs (version, digest, document, actor, created_at) FROM stdin;
1	b0dc8ff5fe617149e04568b1748848eb	{"tiers": {"pro": {"storage": "5120Mi", "cpu_limit": "1000m", "cpu_request": "500m", "memory_limit": "512Mi", "tokens_limit": 5000000, "memory_request": "256Mi"}, "team": {"storage": "10240Mi", "cpu_limit": "2000m", "cpu_request": "1000m", "memory_limit": "1024Mi", "tokens_limit": 20000000, "memory_request": "512Mi"}, "starter": {"storage": "2048Mi", "cpu_limit": "500m", "cpu_request": "250m", "memory_limit": "256Mi", "tokens_limit": 1000000, "memory_request": "128Mi"}}, "targets": {"default": {"dns": {"port": 53, "labels": {"k8s-app": "kube-dns"}, "namespace": "kube-system"}, "backups": null, "context": null, "fleet_api": null, "credentials": null, "token_proxy": {"port": 8080, "labels": {"app": "token-proxy"}, "namespace": "platform"}, "extra_egress": [], "telegram_url": null, "dns_resolvers": [], "storage_class": null, "telegram_ranges": ["91.108.4.0/22", "91.108.8.0/22", "91.108.12.0/22", "91.108.16.0/22", "91.108.20.0/22", "91.108.56.0/22", "91.105.192.0/23", "149.154.160.0/20", "185.76.151.0/24", "2001:b28:f23c::/48", "2001:b28:f23d::/48", "2001:b28:f23f::/48", "2001:67c:4e8::/48", "2a0a:f280::/32"], "token_proxy_url": "http://token-proxy.platform.svc.cluster.local:8080/v1"}}, "profiles": {"openclaw": {"user": 1000, "image": null, "limits": {"cpu": "2000m", "memory": "2048Mi", "seconds": 900}, "command": ["node", "/opt/entrypoint.mjs", "run"], "reads_state": false, "instructions": ""}}, "releases": {"stand-in": {"user": 1000, "image": "openclaw-stand-in:1.0.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}}, "default_target": "default", "default_release": "stand-in"}	worker	2027-01-02 16:55:42.367661+00
2	2723a0c4f713ddab7e20e684976339e2	{"tiers": {"pro": {"storage": "5120Mi", "cpu_limit": "1000m", "cpu_request": "500m", "memory_limit": "512Mi", "tokens_limit": 5000000, "memory_request": "256Mi"}, "team": {"storage": "10240Mi", "cpu_limit": "2000m", "cpu_request": "1000m", "memory_limit": "1024Mi", "tokens_limit": 20000000, "memory_request": "512Mi"}, "starter": {"storage": "2048Mi", "cpu_limit": "500m", "cpu_request": "250m", "memory_limit": "256Mi", "tokens_limit": 1000000, "memory_request": "128Mi"}}, "targets": {"default": {"dns": {"port": 53, "labels": {"k8s-app": "kube-dns"}, "namespace": "kube-system"}, "backups": null, "context": null, "fleet_api": null, "credentials": null, "token_proxy": {"port": 8080, "labels": {"app": "token-proxy"}, "namespace": "platform"}, "extra_egress": [], "telegram_url": null, "dns_resolvers": [], "storage_class": null, "telegram_ranges": ["91.108.4.0/22", "91.108.8.0/22", "91.108.12.0/22", "91.108.16.0/22", "91.108.20.0/22", "91.108.56.0/22", "91.105.192.0/23", "149.154.160.0/20", "185.76.151.0/24", "2001:b28:f23c::/48", "2001:b28:f23d::/48", "2001:b28:f23f::/48", "2001:67c:4e8::/48", "2a0a:f280::/32"], "token_proxy_url": "http://token-proxy.platform.svc.cluster.local:8080/v1"}}, "profiles": {"openclaw": {"user": 1000, "image": null, "limits": {"cpu": "2000m", "memory": "2048Mi", "seconds": 900}, "command": ["node", "/opt/entrypoint.mjs", "run"], "reads_state": false, "instructions": ""}}, "releases": {"stand-in": {"user": 1000, "image": "openclaw-stand-in:1.0.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}, "test-443a7844": {"user": 1000, "image": "agent-6466d6d8:2.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}}, "default_target": "default", "default_release": "stand-in"}	test	2027-01-02 16:56:24.052757+00
3	eae1dc77e8cc5c959eefb032a8bf819f	{"tiers": {"pro": {"storage": "5120Mi", "cpu_limit": "1000m", "cpu_request": "500m", "memory_limit": "512Mi", "tokens_limit": 5000000, "memory_request": "256Mi"}, "team": {"storage": "10240Mi", "cpu_limit": "2000m", "cpu_request": "1000m", "memory_limit": "1024Mi", "tokens_limit": 20000000, "memory_request": "512Mi"}, "starter": {"storage": "2048Mi", "cpu_limit": "500m", "cpu_request": "250m", "memory_limit": "256Mi", "tokens_limit": 1000000, "memory_request": "128Mi"}}, "targets": {"default": {"dns": {"port": 53, "labels": {"k8s-app": "kube-dns"}, "namespace": "kube-system"}, "backups": null, "context": null, "fleet_api": null, "credentials": null, "token_proxy": {"port": 8080, "labels": {"app": "token-proxy"}, "namespace": "platform"}, "extra_egress": [], "telegram_url": null, "dns_resolvers": [], "storage_class": null, "telegram_ranges": ["91.108.4.0/22", "91.108.8.0/22", "91.108.12.0/22", "91.108.16.0/22", "91.108.20.0/22", "91.108.56.0/22", "91.105.192.0/23", "149.154.160.0/20", "185.76.151.0/24", "2001:b28:f23c::/48", "2001:b28:f23d::/48", "2001:b28:f23f::/48", "2001:67c:4e8::/48", "2a0a:f280::/32"], "token_proxy_url": "http://token-proxy.platform.svc.cluster.local:8080/v1"}, "test-4f68c8ea": {"dns": {"port": 53, "labels": {"k8s-app": "kube-dns"}, "namespace": "kube-system"}, "backups": {"url": "https://store.example.com/backups", "image": null, "egress": [{"cidr": "203.0.113.7/32", "ports": [443], "protocol": "TCP"}], "region": "us-east-1", "keep_daily": 7, "last_backup_minutes": 60.0}, "context": null, "fleet_api": null, "credentials": null, "token_proxy": {"port": 8080, "labels": {"app": "token-proxy"}, "namespace": "platform"}, "extra_egress": [], "telegram_url": null, "dns_resolvers": [], "storage_class": null, "telegram_ranges": ["91.108.4.0/22", "91.108.8.0/22", "91.108.12.0/22", "91.108.16.0/22", "91.108.20.0/22", "91.108.56.0/22", "91.105.192.0/23", "149.154.160.0/20", "185.76.151.0/24", "2001:b28:f23c::/48", "2001:b28:f23d::/48", "2001:b28:f23f::/48", "2001:67c:4e8::/48", "2a0a:f280::/32"], "token_proxy_url": "http://token-proxy.platform.svc.cluster.local:8080/v1"}}, "profiles": {"openclaw": {"user": 1000, "image": null, "limits": {"cpu": "2000m", "memory": "2048Mi", "seconds": 900}, "command": ["node", "/opt/entrypoint.mjs", "run"], "reads_state": false, "instructions": ""}}, "releases": {"stand-in": {"user": 1000, "image": "openclaw-stand-in:1.0.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}, "test-443a7844": {"user": 1000, "image": "agent-6466d6d8:2.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}}, "default_target": "default", "default_release": "stand-in"}	test	2027-01-02 16:56:37.464553+00
\.


--
-- Data for Name: claw_chains; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_chains (chain, customer_id, run_id, signals) FROM stdin;
23b1337f-3e75-48ae-aeb2-41ad31c74241	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	23b1337f-3e75-48ae-aeb2-41ad31c74241	7
0bfeab94-7834-414f-827d-9e158796ad13	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	0bfeab94-7834-414f-827d-9e158796ad13	3
a4a1555e-9a51-4111-9681-f3ca9185b231	16ec3a13-d381-4822-b119-4ae19c7a26d6	a4a1555e-9a51-4111-9681-f3ca9185b231	11
e1a012ed-db0e-44a0-b8fe-088815b87479	977b188d-da05-4b36-861f-d6f819674246	e1a012ed-db0e-44a0-b8fe-088815b87479	5
ba911e2f-940d-44df-a5b5-975f3ee2a359	c97214b2-7530-4b6a-857d-9a7163ec2145	ba911e2f-940d-44df-a5b5-975f3ee2a359	5
\.


--
-- Data for Name: claw_commands; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_commands (job_id, customer_id, content, staged, "position", touched_at, revision_before, failure, progress) FROM stdin;
\.


--
-- Data for Name: claw_incident_customers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_incident_customers (incident_id, customer_id) FROM stdin;
1	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c
\.


--
-- Data for Name: claw_incidents; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_incidents (id, cause, message, opened_at, last_alert_at, resolved_at) FROM stdin;
1	crash loop	resize: the agent is not ready after 4s: crash loop: CrashLoopBackOff, exit code 1; read the pod's log	2027-01-02 16:56:10.305046+00	2027-01-02 16:56:10.305046+00	\N
\.


--
-- Data for Name: claw_outbox; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_outbox ("position", id, channel, customer_id, content) FROM stdin;
\.


--
-- Data for Name: claw_parked; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_parked (customer_id, pause_id, woken_at) FROM stdin;
\.


--
-- Data for Name: claw_pauses; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_pauses (id, customer_id, target, reason, actor, created_at, until) FROM stdin;
1	6dd61603-8b9d-49bd-857a-df48d9c3a492	\N	recorded	test	2027-01-02 16:56:50.980694+00	\N
\.


--
-- Data for Name: claw_pins; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_pins (customer_id, actor) FROM stdin;
\.


--
-- Data for Name: claw_releases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_releases (name, content, version) FROM stdin;
stand-in	{"user": 1000, "image": "openclaw-stand-in:1.0.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}	1
test-443a7844	{"user": 1000, "image": "agent-6466d6d8:2.0", "probe": {"port": 18789, "live_path": "/healthz", "ready_path": "/readyz"}, "state_path": "/home/agent", "memory_overhead": {"limit": "0Mi", "request": "0Mi"}}	2
\.


--
-- Data for Name: claw_repositories; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_repositories (id, box_id, store, region) FROM stdin;
5921aa12-a971-4282-99a9-c6400dfc2ed9	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	https://store.example.com/backups	us-east-1
\.


--
-- Data for Name: claw_revisions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_revisions (id, box_id, spec, created_at) FROM stdin;
1	4886d0ce-6f88-4069-837b-b6dfffac4e39	{"bot": {"id": 796709521771656, "secret_id": "26788b47-91b9-49ec-b035-e89333d4a861"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:55:45.275504+00
2	4886d0ce-6f88-4069-837b-b6dfffac4e39	{"bot": {"id": 796709521771656, "secret_id": "26788b47-91b9-49ec-b035-e89333d4a861"}, "tier": "starter", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:55:45.352063+00
3	4886d0ce-6f88-4069-837b-b6dfffac4e39	{"bot": {"id": 796709521771656, "secret_id": "26788b47-91b9-49ec-b035-e89333d4a861"}, "tier": "starter", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "other/model", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:55:45.690081+00
4	4886d0ce-6f88-4069-837b-b6dfffac4e39	{"bot": {"id": 796709521771656, "secret_id": "26788b47-91b9-49ec-b035-e89333d4a861"}, "tier": "pro", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "other/model", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:55:49.043422+00
5	feafddd8-d434-4e83-b365-38078ca10c8e	{"bot": {"id": 374548070922154, "secret_id": "0a307139-2b56-4d6c-96e2-13bcd43bf686"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:03.330591+00
6	feafddd8-d434-4e83-b365-38078ca10c8e	{"bot": {"id": 374548070922154, "secret_id": "0a307139-2b56-4d6c-96e2-13bcd43bf686"}, "tier": "starter", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:03.362232+00
7	feafddd8-d434-4e83-b365-38078ca10c8e	{"bot": {"id": 374548070922154, "secret_id": "0a307139-2b56-4d6c-96e2-13bcd43bf686"}, "tier": "team", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:04.695712+00
8	feafddd8-d434-4e83-b365-38078ca10c8e	{"bot": {"id": 374548070922154, "secret_id": "0a307139-2b56-4d6c-96e2-13bcd43bf686"}, "tier": "starter", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:10.305046+00
9	3f9f5462-4355-424e-ab39-9e678953d9bb	{"bot": {"id": 821555650284047, "secret_id": "1708b7b4-44cd-41f2-ac93-2246c7fa21af"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:11.621915+00
10	3f9f5462-4355-424e-ab39-9e678953d9bb	{"bot": {"id": 821555650284047, "secret_id": "1708b7b4-44cd-41f2-ac93-2246c7fa21af"}, "tier": "starter", "target": "default", "catalog": 1, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:11.723913+00
11	feafddd8-d434-4e83-b365-38078ca10c8e	{"bot": {"id": 374548070922154, "secret_id": "0a307139-2b56-4d6c-96e2-13bcd43bf686"}, "tier": "starter", "target": "default", "catalog": 2, "release": "test-443a7844", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:24.166984+00
12	3f9f5462-4355-424e-ab39-9e678953d9bb	{"bot": {"id": 821555650284047, "secret_id": "1708b7b4-44cd-41f2-ac93-2246c7fa21af"}, "tier": "starter", "target": "default", "catalog": 2, "release": "test-443a7844", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:25.226684+00
13	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	{"bot": {"id": 31884834645907, "secret_id": "8509bd1e-c4e8-4196-a67f-e3058940e7d0"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:27.044998+00
14	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	{"bot": {"id": 31884834645907, "secret_id": "8509bd1e-c4e8-4196-a67f-e3058940e7d0"}, "tier": "starter", "target": "default", "catalog": 2, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:27.071312+00
15	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	{"bot": {"id": 386838523379812, "secret_id": "aa1ca5d6-3fa2-423b-b534-4c67d29bf9b4"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:37.492482+00
16	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	{"bot": {"id": 386838523379812, "secret_id": "aa1ca5d6-3fa2-423b-b534-4c67d29bf9b4"}, "tier": "starter", "target": "test-4f68c8ea", "catalog": 3, "release": "stand-in", "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:37.514764+00
17	c4186864-64ba-44d1-bfa6-0385159249b6	{"bot": {"id": 109085986911218, "secret_id": "8c08fc9a-34f6-41b6-b321-536602787c94"}, "tier": null, "target": null, "catalog": null, "release": null, "as_found": null, "restarts": 0, "settings": {"model": "kimi-coding/k2p5", "language": "en", "thinking_level": "medium", "telegram_user_ids": [424242424]}}	2027-01-02 16:56:50.975787+00
\.


--
-- Data for Name: claw_rollout_boxes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_rollout_boxes (rollout_id, box_id, customer_id, target, wave, from_release, state, job_id, upgraded_at, proven, problem) FROM stdin;
1	feafddd8-d434-4e83-b365-38078ca10c8e	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	default	1	stand-in	done	26000a79-f211-469b-8575-9046da6aa63a	2027-01-02 16:56:24.671655+00	t	\N
1	3f9f5462-4355-424e-ab39-9e678953d9bb	16ec3a13-d381-4822-b119-4ae19c7a26d6	default	2	stand-in	done	d3f34cb5-23b2-413b-a2d5-acf810a47cfd	2027-01-02 16:56:25.981768+00	f	\N
\.


--
-- Data for Name: claw_rollouts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_rollouts (id, policy, state, reason, active, wave, wave_kind, wave_size, forgiven, actor, created_at) FROM stdin;
1	{"budget": 3, "canary": 1, "growth": 4, "target": null, "at_once": 20, "release": "test-443a7844", "per_second": 2.0, "soak_seconds": 0.0}	complete	\N	f	2	suspended	1	0	test	2027-01-02 16:56:24.070907+00
\.


--
-- Data for Name: claw_runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_runs (id, customer_id, box_id, key, schedule_id, actor, recipe, prompt, profile_digest, payload_digest, state, target, room, cancelled, receipt_at, job_digest, job_uid, summary, output, unclean, cleaned, "position", created_at, started_at, ended_at) FROM stdin;
cbfe9c84-e15d-4028-88a7-a9fddf6a4d02	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	\N	\N	upgrade job	{"kind": "backup", "name": "backup", "errand": true, "forget": [], "reason": "before upgrade", "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": "stand-in", "snapshot": "9046da6aa63a", "repository_id": null}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	default	\N	f	2027-01-02 16:56:24.35523+00	c380bdd44780b2b3d61fa70cbc9352e8	2375b14b-0c0a-44fb-a99a-3750e6f0fed3	simulated		f	t	1	2027-01-02 16:56:24.289743+00	2027-01-02 16:56:24.313327+00	2027-01-02 16:56:24.448767+00
b028dcc8-0efb-4176-9ea8-fb86cd7e8620	977b188d-da05-4b36-861f-d6f819674246	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	schedule-3d77c7e2-a854-4115-96a8-742cf0caa852-2027-01-02T16:56:27Z	3d77c7e2-a854-4115-96a8-742cf0caa852	schedule recorded	{"kind": "agent", "name": "openclaw", "errand": false, "forget": [], "reason": null, "profile": {"user": 1000, "image": "openclaw-stand-in:1.0.0", "limits": {"cpu": "2000m", "memory": "2048Mi", "seconds": 900}, "command": ["node", "/opt/entrypoint.mjs", "run"], "reads_state": false, "instructions": ""}, "release": null, "snapshot": null, "repository_id": null}		d470bd3701721a74856e52a28afe0cd8	abf94931af92a49888bd0d28f2eba9d9	Succeeded	default	\N	f	2027-01-02 16:56:30.040985+00	888ebd7aafa6d805b7f7a6e7cebb3636	68f881c8-fe1a-4b7c-a546-037eb8afe38b	simulated		f	t	4	2027-01-02 16:56:27.433169+00	2027-01-02 16:56:29.945366+00	2027-01-02 16:56:32.324981+00
07a19392-90d3-426b-aac5-5c14c6a9c6f5	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	\N	\N	upgrade job	{"kind": "backup", "name": "backup", "errand": true, "forget": [], "reason": "before upgrade", "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": "stand-in", "snapshot": "acf810a47cfd", "repository_id": null}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	default	\N	f	2027-01-02 16:56:25.349987+00	2006dcbbeb69c15dc0aa772e63c3ed4e	12a7f8f6-ba90-43bd-a29f-7e653af359fc	simulated		f	t	2	2027-01-02 16:56:25.286661+00	2027-01-02 16:56:25.307627+00	2027-01-02 16:56:25.448514+00
f53c1548-90bf-420d-8d1e-cb20b3cae485	977b188d-da05-4b36-861f-d6f819674246	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	\N	3d77c7e2-a854-4115-96a8-742cf0caa852	test	{"kind": "agent", "name": "openclaw", "errand": false, "forget": [], "reason": null, "profile": {"user": 1000, "image": "openclaw-stand-in:1.0.0", "limits": {"cpu": "2000m", "memory": "2048Mi", "seconds": 900}, "command": ["node", "/opt/entrypoint.mjs", "run"], "reads_state": false, "instructions": ""}, "release": null, "snapshot": null, "repository_id": null}		d470bd3701721a74856e52a28afe0cd8	abf94931af92a49888bd0d28f2eba9d9	Succeeded	default	\N	f	2027-01-02 16:56:27.54585+00	0b73b88102c7dbeae09bbcca5182bf4e	65304059-d22d-4930-bc0a-994558fee2b6	simulated		f	t	3	2027-01-02 16:56:27.391842+00	2027-01-02 16:56:27.426082+00	2027-01-02 16:56:29.864964+00
2a4d7ef9-cf8a-4e46-81cd-9335ad65baf8	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	\N	\N	test	{"kind": "backup", "name": "backup", "errand": false, "forget": [], "reason": "manual", "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": "stand-in", "snapshot": "9335ad65baf8", "repository_id": "5921aa12-a971-4282-99a9-c6400dfc2ed9"}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	test-4f68c8ea	\N	f	2027-01-02 16:56:37.858026+00	a5a8a5d6d7f5826b182900e8ee8f6136	7b8858ce-8799-4a91-8c96-829106287c2d	simulated		f	t	5	2027-01-02 16:56:37.713904+00	2027-01-02 16:56:37.741136+00	2027-01-02 16:56:37.946877+00
b459bc2e-c016-47d1-979e-6dc6c2dd4690	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	\N	\N	restore job	{"kind": "backup", "name": "backup", "errand": true, "forget": [], "reason": "before restore", "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": "stand-in", "snapshot": "ac98effcd096", "repository_id": "5921aa12-a971-4282-99a9-c6400dfc2ed9"}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	test-4f68c8ea	\N	f	2027-01-02 16:56:38.366879+00	dc91a83f94b41805e5cc971a6ff4bcab	59b80081-8436-4db8-8af2-40e209594ea0	simulated		f	t	6	2027-01-02 16:56:38.278977+00	2027-01-02 16:56:38.304003+00	2027-01-02 16:56:38.449861+00
8821e12a-dc7f-4f3a-ab01-759ef4396601	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	\N	\N	destroy job	{"kind": "backup", "name": "backup", "errand": true, "forget": [], "reason": "last", "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": "stand-in", "snapshot": "3ef8dd989efe", "repository_id": "5921aa12-a971-4282-99a9-c6400dfc2ed9"}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	test-4f68c8ea	\N	f	2027-01-02 16:56:39.299465+00	48b6aa5f6bdc7e6169b3ead4c9f7ba6a	ab6694d2-39d5-4ccf-bad2-653cd54e83ad	simulated		f	t	8	2027-01-02 16:56:39.211123+00	2027-01-02 16:56:39.233792+00	2027-01-02 16:56:39.381951+00
e9b20d79-8d24-45c5-9f8e-9f0acdba505d	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	\N	\N	restore job	{"kind": "restore", "name": "restore", "errand": true, "forget": [], "reason": null, "profile": {"user": 1000, "image": null, "limits": {"cpu": "500m", "memory": "512Mi", "seconds": 3600}, "command": ["sh"], "reads_state": false, "instructions": ""}, "release": null, "snapshot": "9335ad65baf8", "repository_id": "5921aa12-a971-4282-99a9-c6400dfc2ed9"}		7f57735a8705ab92b168632454a5e704	9c1ebc877d5d194cc88705b7e47bc779	Succeeded	test-4f68c8ea	\N	f	2027-01-02 16:56:38.725354+00	651b5e2914c79c8ec8e0e62849825fa7	f0d760de-c2f3-4aba-9798-d5c5888140db	simulated		f	t	7	2027-01-02 16:56:38.657959+00	2027-01-02 16:56:38.675087+00	2027-01-02 16:56:38.793328+00
\.


--
-- Data for Name: claw_salvaged_runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_salvaged_runs (run_id) FROM stdin;
\.


--
-- Data for Name: claw_schedules; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_schedules (id, customer_id, content, last_skip, deleted, synced) FROM stdin;
3d77c7e2-a854-4115-96a8-742cf0caa852	977b188d-da05-4b36-861f-d6f819674246	{"cron": null, "name": "recorded", "prompt": "", "overlap": "Queue", "profile": "openclaw", "daily_budget": 24, "every_seconds": 86400, "max_concurrent": null}	\N	f	t
\.


--
-- Data for Name: claw_secrets; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_secrets (id, customer_id, ciphertext) FROM stdin;
26788b47-91b9-49ec-b035-e89333d4a861	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	\\x67414141414142724f5377524d39514e474e6c6975643943496d36644f666f316a3662424e47525476774b6932547065342d714556585152484832526f4472324b6766516a38506553585a41435f57414175556c666b536e74504f654938546136776272316f5063307754784837557065615a5a556a6365334e6644665f334536776b6b316b747639344970497a475869496662706f526c67306b455671354c6c513d3d
0a307139-2b56-4d6c-96e2-13bcd43bf686	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	\\x67414141414142724f53776a6a726d7334714f33654576324b69724c4b6f7063565178703878716956364b65365353624f395979357a2d57706759557a7a726d5a5278417056594e51636d77474b5a71396f2d6a41334b45735043713449385f77335454717436733342796e724b5476566d5977517a3739644a5a6c4f4c6b53433436454c4e56514371314e4a6d476f626d773348694e5a715f5a43465177752d413d3d
a79bf408-6276-4981-a8db-afe682a787d6	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	\\x67414141414142724f53776b65747a726b6938445241357258416a584b5f30764932563637394e53486f72316247483770636e355074587366416e734c44586e4b324644454e51316d4c4268334c4738434433513051616d51423363537a364a3675787a78633233435f414f68386b502d656250346c674a61325f6e3334714e706d7570654a50444e4f683473686e65623132683256357378556462597450554c773d3d
1708b7b4-44cd-41f2-ac93-2246c7fa21af	16ec3a13-d381-4822-b119-4ae19c7a26d6	\\x67414141414142724f53777243724848563638304e304438577674744b5646465a474948625f735042726941445f63705545527557624677304b396158784b6e6d5853385a686f6d397343322d73376a486a466255744332356d6a414953456e4162516b4e36613550594762537350686f5a365873523936424341753034496a4f424b3278554e364e754c43425249366b56484d7951544451797378304f6b526b673d3d
5ede995d-7075-43aa-8679-5e5798402fa9	16ec3a13-d381-4822-b119-4ae19c7a26d6	\\x67414141414142724f5377725571575a504c5772364b7745395065776c4e646d484377466444444579654f6b6a68494876516c3841782d624c42324d5973473053635541413164434a317a42382d44614f5432476f47547645626434786e4a6c376e393537493353382d4345484f4542744d726e6e31466a6a5f394772616844707952795937494e715937494c685763764f3230715f694d44487071362d395332513d3d
8509bd1e-c4e8-4196-a67f-e3058940e7d0	977b188d-da05-4b36-861f-d6f819674246	\\x67414141414142724f5377377a5738794f434179356a4c4c426d325a53686f6e4348337376306e462d4d6d34416f64784d394442464b55656f386b494473527a6a546952313644454662693555787a74485539436879314b516f394a3461656e334d784e384358645f336a314b3052766747766a35714445736b392d4e4f635f546c417a4e544650377071654b675576786c596c6a6c503863493346396f313568773d3d
69cd32c3-b217-4764-a04f-aa6b065f1a69	977b188d-da05-4b36-861f-d6f819674246	\\x67414141414142724f5377374159554c4c347569596e79486773304e485362383873615535696d364638304455666458797834503878534d4959734e316c6434737161785863476e474f7135317435576f766a713831646b71536258543558514a6e686572574d6a35515949496633624b395f5a77496d3758435a4d717a6c38745f487a716b7178447635576d45302d5a325450466168547242716b457a527a37773d3d
aa1ca5d6-3fa2-423b-b534-4c67d29bf9b4	c97214b2-7530-4b6a-857d-9a7163ec2145	\\x67414141414142724f5378466d706c767665316a5642795f4b79557175346673713235744b506d5756756373416a6e4f667a614342364e3649634e77716b693839712d6537337033445532582d4f744371444774445a726b643155306d75475a4f30774f6f674f5867687a483875756368304e53794967636b5073576b4532374753346e465259796970725f57626a4e316942376a5162652d624a41577141575f413d3d
5921aa12-a971-4282-99a9-c6400dfc2ed9	c97214b2-7530-4b6a-857d-9a7163ec2145	\\x67414141414142724f537846486c39772d7152584b6d686c3642696e5a676a664e6e31356a42505f645169666f6d6f362d674b4441746e3153706e4f4174493667765f43724b504e6e6d345278636e793561366e654a4e77774975704a6e7356765a6751517a5532586768496943374a44355379656d34506d65564b667a3746397035513277583143475832
8c08fc9a-34f6-41b6-b321-536602787c94	6dd61603-8b9d-49bd-857a-df48d9c3a492	\\x67414141414142724f537853466e574e556c424b726e346c506c76572d6a5f3837637052485736595a5273666e50456f6858656b376a6e744b766e4845355a342d3255716f674d44336c6c564d5a5252306e77515141396275664348544e6c2d59735f384e76767a4734524655754e564e54456f4b4f34707465446259786477795a68324e50614a68666a777146537851786675626d5664346d7552796874774d773d3d
\.


--
-- Data for Name: claw_setup_mails; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_setup_mails (customer_id, asked_at) FROM stdin;
\.


--
-- Data for Name: claw_snapshots; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_snapshots (name, customer_id, box_id, repository_id, reason, release, created_at) FROM stdin;
9046da6aa63a	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	\N	before upgrade	stand-in	2027-01-02 16:56:24.45032+00
acf810a47cfd	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	\N	before upgrade	stand-in	2027-01-02 16:56:25.450303+00
9335ad65baf8	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	5921aa12-a971-4282-99a9-c6400dfc2ed9	manual	stand-in	2027-01-02 16:56:37.94856+00
ac98effcd096	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	5921aa12-a971-4282-99a9-c6400dfc2ed9	before restore	stand-in	2027-01-02 16:56:38.450835+00
3ef8dd989efe	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	5921aa12-a971-4282-99a9-c6400dfc2ed9	last	stand-in	2027-01-02 16:56:39.383348+00
\.


--
-- Data for Name: claw_stripe_links; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.claw_stripe_links (subscription_id, stripe_customer_id, customer_id) FROM stdin;
sub_c1b8609167fa43cfcaa4bdf8	cus_e56913effe4508216f5d30c1	16ec3a13-d381-4822-b119-4ae19c7a26d6
\.


--
-- Data for Name: customers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.customers (id, email, stripe_customer_id, created_at, deleted_at) FROM stdin;
65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	dba15966b88d4286a614d614b9a0ee29@example.com	\N	2027-01-02 16:55:45.275504+00	\N
b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	96352ab0424f4ad49e2ceeb4e9d7341f@example.com	\N	2027-01-02 16:56:03.330591+00	\N
16ec3a13-d381-4822-b119-4ae19c7a26d6	2780208254d14359b8f1c0d2b7f772d8@example.com	cus_e56913effe4508216f5d30c1	2027-01-02 16:56:11.621915+00	\N
977b188d-da05-4b36-861f-d6f819674246	fd994006ec1c4b98ba7838b0f96dccd8@example.com	\N	2027-01-02 16:56:27.044998+00	\N
c97214b2-7530-4b6a-857d-9a7163ec2145	6d284822b61b488697bcf00d4f4ae454@example.com	\N	2027-01-02 16:56:37.492482+00	\N
6dd61603-8b9d-49bd-857a-df48d9c3a492	0cea6f419b8e4a08a2034939fff1aca7@example.com	\N	2027-01-02 16:56:50.975787+00	\N
\.


--
-- Data for Name: operator_jobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.operator_jobs (id, customer_id, box_id, job_type, status, payload, error_log, started_at, completed_at, created_at, command_id, actor, note, digest, catalog_version) FROM stdin;
abacd387-0814-4716-90b0-4f26f4b6229d	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	provision	complete	{"tier": "starter", "command_id": "3da564d6-9d1b-4c87-8a34-be43a1c0daa6"}	\N	2027-01-02 16:55:45.385617+00	2027-01-02 16:55:45.597757+00	2027-01-02 16:55:45.323601+00	3da564d6-9d1b-4c87-8a34-be43a1c0daa6	test	\N	163c6fee74fc759c795b89117b6a4b4f	1
07790280-235f-43b8-a3ad-5e77719d00e1	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	\N	unknown	failed	{}	unknown signal 'resiez'; use one of provision, update, suspend, reactivate, resize, destroy, restart, rotate_token, upgrade, repair, restore, move	2027-01-02 16:55:45.66989+00	2027-01-02 16:55:45.673698+00	2027-01-02 16:55:45.67199+00	\N	signal	\N	\N	\N
803c2e95-2079-4a59-be7e-7dd3286162dd	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	resize	failed	{"tier": "team", "command_id": "693d2df1-9893-4ca5-a86d-77d2108b09df"}	the agent is not ready after 4s: crash loop: CrashLoopBackOff, exit code 1; read the pod's log; returned to the last good state	2027-01-02 16:56:04.700939+00	2027-01-02 16:56:10.558496+00	2027-01-02 16:56:04.682092+00	693d2df1-9893-4ca5-a86d-77d2108b09df	test	\N	003c2ef0180507b7cd25c6134564257d	1
ee76c9ce-da44-4bcf-bcff-2d20367afeea	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	update	complete	{"changed": ["model"], "checksum": "d4a7", "command_id": "6e7963f8-6449-4a76-a149-7a9ece4524fe"}	\N	2027-01-02 16:55:45.695201+00	2027-01-02 16:55:48.923461+00	2027-01-02 16:55:45.668118+00	6e7963f8-6449-4a76-a149-7a9ece4524fe	test	\N	fb2f93c9237b170739671ad716c28431	1
a801ecf4-a21f-4b67-9e44-2c4b3c9f30a5	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	provision	complete	{"tier": "starter", "target": "test-4f68c8ea", "command_id": "71674d9f-83e9-4135-96fb-ec050588ece2"}	\N	2027-01-02 16:56:37.522082+00	2027-01-02 16:56:37.706245+00	2027-01-02 16:56:37.498682+00	71674d9f-83e9-4135-96fb-ec050588ece2	test	\N	5f5a87a0a76ac1f1416fc271de67d75a	3
c9736fd1-cd1c-4d28-9ab5-32b5167389bf	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	resize	failed	{"tier": "pro", "command_id": "3ac45fb5-bd63-40e8-b31e-d75812e9b24a"}	superseded by a suspend; its change is kept for when the box next runs	2027-01-02 16:55:49.059427+00	2027-01-02 16:55:51.230123+00	2027-01-02 16:55:49.029324+00	3ac45fb5-bd63-40e8-b31e-d75812e9b24a	test	\N	6d7e9425cf6aed5be63743e2ec5c4dc2	1
70686bdc-0747-404a-877e-62d5483ecb4f	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	suspend	complete	{"hold": "admin", "command_id": "35f1f599-8319-4e97-8d57-7b57e64a8687"}	\N	2027-01-02 16:55:51.260688+00	2027-01-02 16:55:51.514993+00	2027-01-02 16:55:51.17653+00	35f1f599-8319-4e97-8d57-7b57e64a8687	test	\N	b5ee5fd81b7cf2e5e48722583b764e6c	1
12ea0c06-473b-495f-87fc-5b1a612ffc08	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	provision	complete	{"tier": "starter"}	\N	2027-01-02 16:56:11.730372+00	2027-01-02 16:56:15.97895+00	2027-01-02 16:56:11.720047+00	\N	billing	\N	1f2a50b5d10831642d8f25d150825fed	1
45d20854-f05d-426f-902a-6c9f846b9a00	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	reactivate	complete	{"hold": "admin", "command_id": "e725a193-5b7a-4e3f-a0ae-a556c9a1cdf4"}	\N	2027-01-02 16:55:51.626083+00	2027-01-02 16:55:51.760855+00	2027-01-02 16:55:51.597672+00	e725a193-5b7a-4e3f-a0ae-a556c9a1cdf4	test	\N	d5312025e187048ad3d9c9bf99282786	1
7f81d8be-8446-4fbf-9c78-6b6ec70118ae	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	destroy	complete	{"command_id": "04843790-cfb3-495f-b69b-d730c13091cd"}	\N	2027-01-02 16:55:51.850414+00	2027-01-02 16:56:02.268925+00	2027-01-02 16:55:51.816493+00	04843790-cfb3-495f-b69b-d730c13091cd	test	\N	\N	\N
8656247c-a0a9-4484-b4e2-ac98effcd096	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	restore	complete	{"snapshot": "9335ad65baf8", "command_id": "b8ec8f76-893e-4a51-82dd-7771be88a803"}	\N	2027-01-02 16:56:38.17106+00	2027-01-02 16:56:39.031898+00	2027-01-02 16:56:38.143462+00	b8ec8f76-893e-4a51-82dd-7771be88a803	test	\N	5f5a87a0a76ac1f1416fc271de67d75a	3
1c7b5739-e200-4b62-8785-d04fe3b88200	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	suspend	complete	{"hold": "billing"}	\N	2027-01-02 16:56:16.453853+00	2027-01-02 16:56:16.595632+00	2027-01-02 16:56:16.442041+00	\N	billing	\N	ea19165f76774c1069e924d5d7201fc0	1
8a53c95f-fae4-4c07-a067-7a377a7673f1	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	provision	complete	{"tier": "starter", "command_id": "b0c84329-a6b0-4c15-bdfc-a4b62db854a1"}	\N	2027-01-02 16:56:03.370674+00	2027-01-02 16:56:04.589099+00	2027-01-02 16:56:03.342259+00	b0c84329-a6b0-4c15-bdfc-a4b62db854a1	test	\N	003c2ef0180507b7cd25c6134564257d	1
26000a79-f211-469b-8575-9046da6aa63a	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	upgrade	complete	{"release": "test-443a7844"}	\N	2027-01-02 16:56:24.173402+00	2027-01-02 16:56:24.64406+00	2027-01-02 16:56:24.150293+00	\N	rollout 1	\N	36187f45559c7a09608d87728937838c	2
ebec47f3-9ca5-4369-a957-3ef8dd989efe	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	destroy	complete	{"command_id": "b3c92936-e55e-44b1-bb90-13ebbfc0fd78"}	\N	2027-01-02 16:56:39.095916+00	2027-01-02 16:56:49.887871+00	2027-01-02 16:56:39.077713+00	b3c92936-e55e-44b1-bb90-13ebbfc0fd78	test	\N	\N	\N
d3f34cb5-23b2-413b-a2d5-acf810a47cfd	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	upgrade	complete	{"release": "test-443a7844"}	\N	2027-01-02 16:56:25.233733+00	2027-01-02 16:56:25.802841+00	2027-01-02 16:56:25.209662+00	\N	rollout 1	\N	92c0c4f206e56615723fe1c2f0cda694	2
ef2b617d-59b6-48f5-9ffa-3b668d946ac3	977b188d-da05-4b36-861f-d6f819674246	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	provision	complete	{"tier": "starter", "command_id": "ae6141d7-da9c-4635-bf0b-97416625c650"}	\N	2027-01-02 16:56:27.088537+00	2027-01-02 16:56:27.278392+00	2027-01-02 16:56:27.051422+00	ae6141d7-da9c-4635-bf0b-97416625c650	test	\N	a101f0baab9938ef3868cf9efca8d52a	2
\.


--
-- Data for Name: proxy_tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.proxy_tokens (id, customer_id, box_id, token_hash, created_at, revoked_at) FROM stdin;
6dcbc904-c088-446b-80c7-9f567663ec22	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	4886d0ce-6f88-4069-837b-b6dfffac4e39	595e4fa82d2ac0cd1627269c41fb17fbff80873ca79e41dfe2125bf8412ce5ed	2027-01-02 16:55:45.423829+00	2027-01-02 16:55:51.864034+00
a79bf408-6276-4981-a8db-afe682a787d6	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	feafddd8-d434-4e83-b365-38078ca10c8e	caa6da31bc10c4a2b0bd8ff8216f8cc60de10598cd742e761a171dcbdf070c5e	2027-01-02 16:56:04.408792+00	\N
5ede995d-7075-43aa-8679-5e5798402fa9	16ec3a13-d381-4822-b119-4ae19c7a26d6	3f9f5462-4355-424e-ab39-9e678953d9bb	e424205b51df593a17a218005d182660b521bb9822ce09a1906d6d6d42240f8f	2027-01-02 16:56:11.742374+00	\N
69cd32c3-b217-4764-a04f-aa6b065f1a69	977b188d-da05-4b36-861f-d6f819674246	725bb1cf-d02e-463b-b3bc-a0123f9d4f78	376795269638fdd416ed565adbfc43b55a1a421ce0d974ba59135083e7e1de7d	2027-01-02 16:56:27.09891+00	\N
429fdbb7-96f3-47e4-ac51-2b0a03407ed4	c97214b2-7530-4b6a-857d-9a7163ec2145	aa006d6b-f4eb-4a12-9fe5-450ad2a2bad9	389f8f3cbad3c69c198902f78dae7a14a69503ad44c744f81832216886815078	2027-01-02 16:56:37.531633+00	2027-01-02 16:56:39.115206+00
\.


--
-- Data for Name: subscriptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.subscriptions (id, customer_id, stripe_subscription_id, stripe_price_id, tier, status, tokens_limit, current_period_start, current_period_end, created_at, updated_at, stripe_status) FROM stdin;
dd9a0a64-4d4c-4584-a504-b7563dcbc4be	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	\N	\N	pro	cancelled	5000000	2027-01-02 16:55:45.352063+00	2027-02-02 16:55:45.352063+00	2027-01-02 16:55:45.352063+00	2027-01-02 16:55:51.843092+00	\N
90edd903-0b40-43f4-9f4a-ddea7f2274b8	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	\N	\N	starter	active	1000000	2027-01-02 16:56:03.362232+00	2027-02-02 16:56:03.362232+00	2027-01-02 16:56:03.362232+00	2027-01-02 16:56:10.305046+00	\N
2bea1d1c-0cbd-43c8-aaab-599ff502789f	16ec3a13-d381-4822-b119-4ae19c7a26d6	sub_c1b8609167fa43cfcaa4bdf8	price_4ff9961269bf76	starter	suspended	1000000	2027-01-02 16:56:16+00	2027-02-01 16:56:16+00	2027-01-02 16:56:11.716099+00	2027-01-02 16:56:25.226684+00	canceled
b118573f-8e2e-48b5-ae8b-4488fe23ca71	977b188d-da05-4b36-861f-d6f819674246	\N	\N	starter	active	1000000	2027-01-02 16:56:27.071312+00	2027-02-02 16:56:27.071312+00	2027-01-02 16:56:27.071312+00	2027-01-02 16:56:27.071312+00	\N
34145f2b-b9c5-4b2d-9442-7addc33aeb1e	c97214b2-7530-4b6a-857d-9a7163ec2145	\N	\N	starter	cancelled	1000000	2027-01-02 16:56:37.514764+00	2027-02-02 16:56:37.514764+00	2027-01-02 16:56:37.514764+00	2027-01-02 16:56:39.089506+00	\N
\.


--
-- Data for Name: usage_events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.usage_events (id, customer_id, box_id, "timestamp", model, prompt_tokens, completion_tokens, request_id) FROM stdin;
\.


--
-- Data for Name: usage_monthly; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.usage_monthly (id, customer_id, period_start, period_end, tokens_used, tokens_limit, reset_at) FROM stdin;
fb918919-9f50-47dc-a04d-8441b9af4ee3	65b9f8ab-5b91-4dcc-99c0-1993e4bbdfe3	2027-01-02 16:55:45.352063+00	2027-02-02 16:55:45.352063+00	0	5000000	\N
b18fcb52-b0f1-4df0-9caa-867fb2326fca	b6a5e0d0-d6ee-48b5-9372-ef17dc71797c	2027-01-02 16:56:03.362232+00	2027-02-02 16:56:03.362232+00	0	1000000	\N
a69ba18b-6773-4c5d-8a01-586fa535d2d8	16ec3a13-d381-4822-b119-4ae19c7a26d6	2027-01-02 16:56:11+00	2027-01-02 16:56:13+00	0	1000000	\N
aa6155aa-09cd-4b1e-9c7e-8f17ae66e4c8	16ec3a13-d381-4822-b119-4ae19c7a26d6	2027-01-02 16:56:13+00	2027-01-02 16:56:16+00	0	1000000	\N
c34198f3-c545-4a24-bedf-bd09df16cb2c	16ec3a13-d381-4822-b119-4ae19c7a26d6	2027-01-02 16:56:16+00	2027-02-01 16:56:16+00	0	1000000	\N
b5bad37e-28ce-4606-8abe-d0c3ea3ae174	977b188d-da05-4b36-861f-d6f819674246	2027-01-02 16:56:27.071312+00	2027-02-02 16:56:27.071312+00	0	1000000	\N
be84c19a-be74-424d-ad66-a14cc2b444c3	c97214b2-7530-4b6a-857d-9a7163ec2145	2027-01-02 16:56:37.514764+00	2027-02-02 16:56:37.514764+00	0	1000000	\N
\.


--
-- Data for Name: yoyo_lock; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.yoyo_lock (locked, ctime, pid) FROM stdin;
\.


--
-- Name: claw_incidents_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_incidents_id_seq', 1, true);


--
-- Name: claw_order; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_order', 72, true);


--
-- Name: claw_outbox_position_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_outbox_position_seq', 11, true);


--
-- Name: claw_pauses_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_pauses_id_seq', 1, true);


--
-- Name: claw_revisions_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_revisions_id_seq', 17, true);


--
-- Name: claw_rollouts_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_rollouts_id_seq', 1, true);


--
-- Name: claw_runs_position_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.claw_runs_position_seq', 8, true);


--
-- Name: usage_events_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.usage_events_id_seq', 1, false);


--
-- Name: _yoyo_log _yoyo_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._yoyo_log
    ADD CONSTRAINT _yoyo_log_pkey PRIMARY KEY (id);


--
-- Name: _yoyo_migration _yoyo_migration_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._yoyo_migration
    ADD CONSTRAINT _yoyo_migration_pkey PRIMARY KEY (migration_hash);


--
-- Name: _yoyo_version _yoyo_version_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._yoyo_version
    ADD CONSTRAINT _yoyo_version_pkey PRIMARY KEY (version);


--
-- Name: boxes boxes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.boxes
    ADD CONSTRAINT boxes_pkey PRIMARY KEY (id);


--
-- Name: claw_billing claw_billing_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_billing
    ADD CONSTRAINT claw_billing_pkey PRIMARY KEY (customer_id);


--
-- Name: claw_bots claw_bots_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_bots
    ADD CONSTRAINT claw_bots_pkey PRIMARY KEY (bot_id);


--
-- Name: claw_catalogs claw_catalogs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_catalogs
    ADD CONSTRAINT claw_catalogs_pkey PRIMARY KEY (version);


--
-- Name: claw_chains claw_chains_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_chains
    ADD CONSTRAINT claw_chains_pkey PRIMARY KEY (chain);


--
-- Name: claw_commands claw_commands_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_commands
    ADD CONSTRAINT claw_commands_pkey PRIMARY KEY (job_id);


--
-- Name: claw_incident_customers claw_incident_customers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_incident_customers
    ADD CONSTRAINT claw_incident_customers_pkey PRIMARY KEY (incident_id, customer_id);


--
-- Name: claw_incidents claw_incidents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_incidents
    ADD CONSTRAINT claw_incidents_pkey PRIMARY KEY (id);


--
-- Name: claw_outbox claw_outbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_outbox
    ADD CONSTRAINT claw_outbox_pkey PRIMARY KEY ("position");


--
-- Name: claw_parked claw_parked_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_parked
    ADD CONSTRAINT claw_parked_pkey PRIMARY KEY (customer_id);


--
-- Name: claw_pauses claw_pauses_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_pauses
    ADD CONSTRAINT claw_pauses_pkey PRIMARY KEY (id);


--
-- Name: claw_pins claw_pins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_pins
    ADD CONSTRAINT claw_pins_pkey PRIMARY KEY (customer_id);


--
-- Name: claw_releases claw_releases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_releases
    ADD CONSTRAINT claw_releases_pkey PRIMARY KEY (name);


--
-- Name: claw_repositories claw_repositories_box_id_store_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_repositories
    ADD CONSTRAINT claw_repositories_box_id_store_key UNIQUE (box_id, store);


--
-- Name: claw_repositories claw_repositories_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_repositories
    ADD CONSTRAINT claw_repositories_pkey PRIMARY KEY (id);


--
-- Name: claw_revisions claw_revisions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_revisions
    ADD CONSTRAINT claw_revisions_pkey PRIMARY KEY (id);


--
-- Name: claw_rollout_boxes claw_rollout_boxes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_rollout_boxes
    ADD CONSTRAINT claw_rollout_boxes_pkey PRIMARY KEY (rollout_id, box_id);


--
-- Name: claw_rollouts claw_rollouts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_rollouts
    ADD CONSTRAINT claw_rollouts_pkey PRIMARY KEY (id);


--
-- Name: claw_runs claw_runs_customer_id_key_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_runs
    ADD CONSTRAINT claw_runs_customer_id_key_key UNIQUE (customer_id, key);


--
-- Name: claw_runs claw_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_runs
    ADD CONSTRAINT claw_runs_pkey PRIMARY KEY (id);


--
-- Name: claw_salvaged_runs claw_salvaged_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_salvaged_runs
    ADD CONSTRAINT claw_salvaged_runs_pkey PRIMARY KEY (run_id);


--
-- Name: claw_schedules claw_schedules_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_schedules
    ADD CONSTRAINT claw_schedules_pkey PRIMARY KEY (id);


--
-- Name: claw_secrets claw_secrets_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_secrets
    ADD CONSTRAINT claw_secrets_pkey PRIMARY KEY (id);


--
-- Name: claw_setup_mails claw_setup_mails_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_setup_mails
    ADD CONSTRAINT claw_setup_mails_pkey PRIMARY KEY (customer_id);


--
-- Name: claw_snapshots claw_snapshots_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_snapshots
    ADD CONSTRAINT claw_snapshots_pkey PRIMARY KEY (customer_id, name);


--
-- Name: claw_stripe_links claw_stripe_links_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_stripe_links
    ADD CONSTRAINT claw_stripe_links_pkey PRIMARY KEY (subscription_id);


--
-- Name: customers customers_email_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_email_key UNIQUE (email);


--
-- Name: customers customers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);


--
-- Name: customers customers_stripe_customer_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_stripe_customer_id_key UNIQUE (stripe_customer_id);


--
-- Name: operator_jobs operator_jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.operator_jobs
    ADD CONSTRAINT operator_jobs_pkey PRIMARY KEY (id);


--
-- Name: proxy_tokens proxy_tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.proxy_tokens
    ADD CONSTRAINT proxy_tokens_pkey PRIMARY KEY (id);


--
-- Name: proxy_tokens proxy_tokens_token_hash_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.proxy_tokens
    ADD CONSTRAINT proxy_tokens_token_hash_key UNIQUE (token_hash);


--
-- Name: subscriptions subscriptions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (id);


--
-- Name: subscriptions subscriptions_stripe_subscription_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_stripe_subscription_id_key UNIQUE (stripe_subscription_id);


--
-- Name: usage_events usage_events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_events
    ADD CONSTRAINT usage_events_pkey PRIMARY KEY (id);


--
-- Name: usage_monthly usage_monthly_customer_id_period_start_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_monthly
    ADD CONSTRAINT usage_monthly_customer_id_period_start_key UNIQUE (customer_id, period_start);


--
-- Name: usage_monthly usage_monthly_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_monthly
    ADD CONSTRAINT usage_monthly_pkey PRIMARY KEY (id);


--
-- Name: yoyo_lock yoyo_lock_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.yoyo_lock
    ADD CONSTRAINT yoyo_lock_pkey PRIMARY KEY (locked);


--
-- Name: claw_bots_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_bots_customer_id_idx ON public.claw_bots USING btree (customer_id);


--
-- Name: claw_boxes_customer; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_boxes_customer ON public.boxes USING btree (customer_id);


--
-- Name: claw_chains_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_chains_customer_id_idx ON public.claw_chains USING btree (customer_id);


--
-- Name: claw_commands_customer_id_position_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_commands_customer_id_position_idx ON public.claw_commands USING btree (customer_id, "position");


--
-- Name: claw_customers_email; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_customers_email ON public.customers USING btree (lower(email));


--
-- Name: claw_incidents_cause_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX claw_incidents_cause_idx ON public.claw_incidents USING btree (cause) WHERE (resolved_at IS NULL);


--
-- Name: claw_jobs_command; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX claw_jobs_command ON public.operator_jobs USING btree (customer_id, command_id);


--
-- Name: claw_jobs_customer; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_jobs_customer ON public.operator_jobs USING btree (customer_id, created_at);


--
-- Name: claw_jobs_ended; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_jobs_ended ON public.operator_jobs USING btree (completed_at);


--
-- Name: claw_live_namespace; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX claw_live_namespace ON public.boxes USING btree (k8s_namespace) WHERE (status <> ALL (ARRAY['destroying'::public.box_status, 'destroyed'::public.box_status]));


--
-- Name: claw_live_tokens; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_live_tokens ON public.proxy_tokens USING btree (customer_id) WHERE (revoked_at IS NULL);


--
-- Name: claw_one_rollout; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX claw_one_rollout ON public.claw_rollouts USING btree ((true)) WHERE (state = ANY (ARRAY['running'::text, 'paused'::text]));


--
-- Name: claw_revisions_box_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_revisions_box_id_idx ON public.claw_revisions USING btree (box_id);


--
-- Name: claw_runs_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_runs_customer_id_idx ON public.claw_runs USING btree (customer_id) WHERE (NOT cleaned);


--
-- Name: claw_runs_customer_id_position_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_runs_customer_id_position_idx ON public.claw_runs USING btree (customer_id, "position");


--
-- Name: claw_runs_ended_at_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_runs_ended_at_idx ON public.claw_runs USING btree (ended_at);


--
-- Name: claw_schedule_names; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX claw_schedule_names ON public.claw_schedules USING btree (customer_id, ((content ->> 'name'::text))) WHERE (NOT deleted);


--
-- Name: claw_schedules_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_schedules_id_idx ON public.claw_schedules USING btree (id) WHERE (NOT synced);


--
-- Name: claw_secrets_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_secrets_customer_id_idx ON public.claw_secrets USING btree (customer_id);


--
-- Name: claw_stripe_links_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_stripe_links_customer_id_idx ON public.claw_stripe_links USING btree (customer_id);


--
-- Name: claw_stripe_links_stripe_customer_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_stripe_links_stripe_customer_id_idx ON public.claw_stripe_links USING btree (stripe_customer_id);


--
-- Name: claw_subscriptions_customer; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_subscriptions_customer ON public.subscriptions USING btree (customer_id);


--
-- Name: claw_usage_box; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claw_usage_box ON public.usage_events USING btree (box_id);


--
-- Name: boxes claw_box_changed; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER claw_box_changed AFTER UPDATE OF status, holds, revision_id ON public.boxes FOR EACH ROW WHEN (((((old.status IS DISTINCT FROM new.status) OR (old.holds IS DISTINCT FROM new.holds)) OR (old.revision_id IS DISTINCT FROM new.revision_id)) AND (new.purged_at IS NULL))) EXECUTE FUNCTION public.claw_announce_box();


--
-- Name: boxes claw_box_made; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER claw_box_made AFTER INSERT ON public.boxes FOR EACH ROW EXECUTE FUNCTION public.claw_announce_box();


--
-- Name: boxes boxes_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.boxes
    ADD CONSTRAINT boxes_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- Name: boxes boxes_subscription_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.boxes
    ADD CONSTRAINT boxes_subscription_id_fkey FOREIGN KEY (subscription_id) REFERENCES public.subscriptions(id);


--
-- Name: claw_billing claw_billing_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_billing
    ADD CONSTRAINT claw_billing_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_bots claw_bots_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_bots
    ADD CONSTRAINT claw_bots_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_chains claw_chains_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_chains
    ADD CONSTRAINT claw_chains_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_commands claw_commands_job_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_commands
    ADD CONSTRAINT claw_commands_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.operator_jobs(id) ON DELETE CASCADE;


--
-- Name: claw_incident_customers claw_incident_customers_incident_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_incident_customers
    ADD CONSTRAINT claw_incident_customers_incident_id_fkey FOREIGN KEY (incident_id) REFERENCES public.claw_incidents(id) ON DELETE CASCADE;


--
-- Name: claw_outbox claw_outbox_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_outbox
    ADD CONSTRAINT claw_outbox_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_parked claw_parked_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_parked
    ADD CONSTRAINT claw_parked_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_pauses claw_pauses_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_pauses
    ADD CONSTRAINT claw_pauses_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_pins claw_pins_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_pins
    ADD CONSTRAINT claw_pins_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_repositories claw_repositories_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_repositories
    ADD CONSTRAINT claw_repositories_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id);


--
-- Name: claw_revisions claw_revisions_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_revisions
    ADD CONSTRAINT claw_revisions_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;


--
-- Name: claw_rollout_boxes claw_rollout_boxes_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_rollout_boxes
    ADD CONSTRAINT claw_rollout_boxes_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id) ON DELETE CASCADE;


--
-- Name: claw_rollout_boxes claw_rollout_boxes_rollout_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_rollout_boxes
    ADD CONSTRAINT claw_rollout_boxes_rollout_id_fkey FOREIGN KEY (rollout_id) REFERENCES public.claw_rollouts(id) ON DELETE CASCADE;


--
-- Name: claw_runs claw_runs_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_runs
    ADD CONSTRAINT claw_runs_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_schedules claw_schedules_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_schedules
    ADD CONSTRAINT claw_schedules_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_secrets claw_secrets_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_secrets
    ADD CONSTRAINT claw_secrets_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_setup_mails claw_setup_mails_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_setup_mails
    ADD CONSTRAINT claw_setup_mails_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_snapshots claw_snapshots_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_snapshots
    ADD CONSTRAINT claw_snapshots_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: claw_snapshots claw_snapshots_repository_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_snapshots
    ADD CONSTRAINT claw_snapshots_repository_id_fkey FOREIGN KEY (repository_id) REFERENCES public.claw_repositories(id) ON DELETE CASCADE;


--
-- Name: claw_stripe_links claw_stripe_links_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claw_stripe_links
    ADD CONSTRAINT claw_stripe_links_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE;


--
-- Name: operator_jobs operator_jobs_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.operator_jobs
    ADD CONSTRAINT operator_jobs_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id);


--
-- Name: operator_jobs operator_jobs_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.operator_jobs
    ADD CONSTRAINT operator_jobs_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- Name: proxy_tokens proxy_tokens_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.proxy_tokens
    ADD CONSTRAINT proxy_tokens_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id);


--
-- Name: proxy_tokens proxy_tokens_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.proxy_tokens
    ADD CONSTRAINT proxy_tokens_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- Name: subscriptions subscriptions_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- Name: usage_events usage_events_box_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_events
    ADD CONSTRAINT usage_events_box_id_fkey FOREIGN KEY (box_id) REFERENCES public.boxes(id);


--
-- Name: usage_events usage_events_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_events
    ADD CONSTRAINT usage_events_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- Name: usage_monthly usage_monthly_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_monthly
    ADD CONSTRAINT usage_monthly_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id);


--
-- PostgreSQL database dump complete
--

\unrestrict dlh099GHGjXILLqlWDTncUbkr7x4tEgZWEVyk2y24M0WmOF1ScbPsBiCIi0n0sw

