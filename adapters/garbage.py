"""Tunes the garbage collector for processes that read a whole fleet."""

import gc


def collect_seldom() -> None:
    """By default it walks every imported module, and a listed page of objects many times over."""
    gc.freeze()
    gc.set_threshold(50_000)
