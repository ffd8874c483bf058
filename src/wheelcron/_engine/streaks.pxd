from wheelcron._engine.table cimport Run, Table


cdef bint must_pause(Table table, Run* run) except -1
