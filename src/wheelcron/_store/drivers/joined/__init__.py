"""The store on the application's own connection, and so in the application's transaction.

## Your own transaction

If the store is in your application's PostgreSQL database, give the client your connection in place
of a URL. Its edits then commit or roll back with yours. It needs the extra `postgres`, whichever
driver you use.

| You have | Give it to |
|---|---|
| A connection of psycopg 3 or psycopg2, or Django's `connection` | `Client` |
| SQLAlchemy's `Session`, `scoped_session` or `Connection`, on those | `Client` |
| A connection of asyncpg, or psycopg's `AsyncConnection` | `AsyncClient` |
| SQLAlchemy's `AsyncSession` or `AsyncConnection`, on those | `AsyncClient` |

Such a client needs no closing, so make one for each request. It never commits or closes your
connection. It refuses an engine, a pool, pipeline mode, any encoding but UTF8, and other databases.
With a SQLite store, use its URL and edit after your own commit.

- With no transaction open, an edit acts like any other statement on that connection.
- A call that fails is undone to a savepoint, and your transaction goes on. After a deadlock or a
  serialization failure, the `__cause__` of the StoreError is your driver's error. Retry the
  transaction as usual.
- Until you commit, entries fire as they were, and other edits of them wait. So do a tenant's other
  adds, if it has `max_entries`.
- Commit within 10 minutes, and within the retention. Past that, an occurrence that fired meanwhile
  may run again, with the same `key`.
- A `run_now` starts only after the commit, so commit before you `wait`.
- `wait`, `running`, `tenant` and `tenants` open a second connection, with the address and password
  of yours. asyncpg's `SSLContext` does not carry over: use `PGSSLROOTCERT`.
- At the store's first use, the tables are created in your transaction, and other processes wait for
  it. Open a `Client(url)` at boot to avoid that.
"""
