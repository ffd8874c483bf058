"""How long each job's last few runs took. It outlasts entries, which may run only once."""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._model.rows cimport JOB_NAME

cdef enum:
    # Of all that is told, since it goes with each of a replica's beats.
    MOST_JOBS = 256
    MOST_SAMPLES = 1024


@cython.final
@cython.no_gc
cdef class JobTiming:
    pass


@cython.final
cdef class Timings:
    def __cinit__(self):
        self.by_name, self.by_index = {}, []

    cdef int note(self, Job job, uint32_t index, int64_t length) except -1:
        while index >= len(self.by_index):
            self.by_index.append(None)
        cdef JobTiming timing = <JobTiming>self.by_index[index]
        if timing is None or timing.job is not job:
            name = job.spec[<int>JOB_NAME]
            timing = self.by_name.pop(name, None) or JobTiming()
            self.by_index[index] = self.by_name[name] = timing
            timing.job = job
            if len(self.by_name) > MOST_JOBS:
                oldest = <JobTiming>self.by_name.pop(next(iter(self.by_name)))
                oldest.job = None
        timing.samples[timing.count % SAMPLES] = max(length, 0)
        timing.count += 1
        return 0

    def rows(self):
        """Each job's name, whether it is async, and its durations in µs."""
        cdef JobTiming timing
        cdef list rows = []
        cdef int64_t most = min(<int>SAMPLES, MOST_SAMPLES // max(len(self.by_name), 1)), n
        for name, timing in self.by_name.items():
            first = max(timing.count - most, 0)
            samples = [timing.samples[n % SAMPLES] for n in range(first, timing.count)]
            rows.append((name, timing.job.is_async, samples))
        return rows
