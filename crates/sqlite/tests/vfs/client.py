import os, sqlite3, sys
from concurrent.futures import ThreadPoolExecutor

library, path = sys.argv[1:]
loader = sqlite3.connect(":memory:")
loader.enable_load_extension(True)
loader.load_extension(library)
loader.close()


def connect(size="4MiB"):
    db = sqlite3.connect(f"file:{path}?vfs=numapool&pool_size={size}", uri=True, timeout=100)
    db.executescript("PRAGMA cache_size = 5; PRAGMA synchronous = OFF")
    return db


def stats(db):
    return dict(db.execute("SELECT * FROM numapool_stats"))


def insert(first, size="4MiB"):
    db = connect(size)
    with db:
        db.executemany("INSERT INTO t VALUES (?, zeroblob(500))", [(first + i,) for i in range(100)])
    return db


def assert_rows(db, count):
    assert db.execute("SELECT count(*), sum(x) FROM t").fetchone() == (count, sum(range(count)))


db = connect()
db.execute("CREATE TABLE t(x, padding)")
with ThreadPoolExecutor(4) as threads:
    list(threads.map(lambda first: insert(first).close(), range(0, 400, 100)))
assert_rows(db, 400)
assert stats(db)["size"] == 4 << 20 and stats(db)["hits"] > 0

child = os.fork()
if child == 0:
    # SQLite forbids using an inherited connection, yet it must not touch the missing frames.
    assert_rows(db, 400)
    db.close()
    own = insert(400, "1MiB")
    assert_rows(own, 500)
    assert stats(own)["size"] == 1 << 20 and stats(own)["misses"] > 0
    sys.exit(0)
assert os.waitpid(child, 0)[1] == 0
assert_rows(db, 500)
print("done")
