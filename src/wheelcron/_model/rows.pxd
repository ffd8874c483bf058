# The places in the plain form of each row of rows.py. A test holds the two together.
# The enums have no names, because Cython makes a Python int of a named one before it indexes.

cdef enum:  # JobSpec
    JOB_NAME, JOB_WRAPPERS, JOB_PAYLOAD, JOB_IS_ASYNC

cdef enum:  # NewRow
    NEW_ID, NEW_TENANT, NEW_SCHEDULE, NEW_JOB, NEW_OPTIONS, NEW_ARGUMENTS, NEW_AT

cdef enum:  # StoredRow
    STORED_ID, STORED_TENANT, STORED_SCHEDULE, STORED_JOB, STORED_OPTIONS, STORED_ARGUMENTS
    STORED_PAUSED, STORED_SINCE, STORED_ANCHOR, STORED_DUE, STORED_MARKS

cdef enum:  # Progress
    PROGRESS_SINCE, PROGRESS_DUE, PROGRESS_PREV, PROGRESS_ENDED, PROGRESS_RUNS
