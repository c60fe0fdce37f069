"""This library's eager path, as the peer of its compiled one."""

import functools

import ours

job, gpt = (functools.partial(f, is_eager=True) for f in (ours.job, ours.gpt))
