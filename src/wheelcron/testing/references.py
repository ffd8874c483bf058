"""Jobs held by reference, so that mocks and closures see the calls that are made to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any
from unittest.mock import AsyncMock, Mock

from wheelcron._jobs.loading import assemble, is_async, resolve
from wheelcron._jobs.naming import JobPacker, name_of, refuse_generator
from wheelcron._model.options import JobRef
from wheelcron._model.rows import JobSpec, Plain


@dataclass(slots=True)
class _Held:
    refs: list[JobRef]  # the job, and then its wrappers
    takes_context: bool
    resolved: Sequence[Callable[..., Any]] = ()
    call: Callable[..., Any] | None = None


class References:
    """It is the Packer of a FakeScheduler. A spec's payload is a key to what is held here."""

    def __init__(self, wrappers: Sequence[JobRef], aliases: dict[str, str], stored: bool) -> None:
        JobPacker(aliases=aliases).refer_to_wrappers(wrappers)  # these are never stored
        self._packer = JobPacker(stored=stored, aliases=aliases)
        self._wrappers = [*wrappers]
        self._aliases = aliases
        self._held: dict[bytes, _Held] = {}

    def spec_of(
        self, job: Any, wrappers: Any, takes_context: bool, memo: dict[Any, Any] | None, /
    ) -> Plain:
        names = map(name_of, self._packer.refer_to_wrappers(wrappers))
        self._packer.refer("job", job)
        function = _inspectable(self._packer.find("job", job))
        refuse_generator(job, function)
        refs = [name_of(r) if isinstance(r, str) else r for r in (job, *self._wrappers, *wrappers)]
        refs = [self._aliases.get(name_of(ref), ref) for ref in refs]
        key = repr([takes_context, *(r if isinstance(r, str) else id(r) for r in refs)]).encode()
        self._held.setdefault(key, _Held(refs, takes_context))
        return name_of(job), tuple(names), key, is_async(function)

    def parts_of(self, spec: Plain, /) -> tuple[JobRef, list[JobRef]]:
        job, *wrappers = self._held[JobSpec._make(spec).payload].refs
        return job, wrappers[len(self._wrappers) :]

    def load(self, spec: JobSpec) -> Callable[..., Any]:
        """Wrappers are applied once, as in a worker; and again if a name has been patched."""
        held = self._held[spec.payload]
        resolved = [resolve(ref) for ref in held.refs]
        if held.call is None or not all(map(is_, resolved, held.resolved)):
            job, *wrappers = resolved
            held.call, _ = assemble(_inspectable(job), wrappers, held.takes_context)
            held.resolved = resolved
        return held.call


def _inspectable(function: Callable[..., Any]) -> Callable[..., Any]:
    """`inspect` takes Mock(spec=function) for a function, and then reads mocks for its flags."""
    if isinstance(function, Mock) and not isinstance(function, AsyncMock):
        return lambda *args, **kwargs: function(*args, **kwargs)
    return function
