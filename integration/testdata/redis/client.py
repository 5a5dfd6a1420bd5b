import sys
import time

import redis
from redis.cache import CacheConfig

port = int(sys.argv[1])
for options in ({}, {"protocol": 2}):
    r = redis.Redis(host="127.0.0.1", port=port, password="secret", decode_responses=True, **options)
    assert r.set("t:py", "Zoë", ex=100) and r.get("t:py") == "Zoë" and r.get("t:none") is None
    assert r.hgetall("t:row") == {"id": "42", "name": "Ann"}
    assert r.pipeline().set("t:py-n", 1).incr("t:py-n").execute() == [True, 2]
    assert sorted(r.scan_iter("t:py*", count=1)) == ["t:py", "t:py-n"]

cached = redis.Redis(host="127.0.0.1", port=port, password="secret", decode_responses=True, protocol=3, cache_config=CacheConfig())
assert cached.get("t:py") == "Zoë" and cached.get_cache().size == 1
r.set("t:py", "new")
give_up = time.monotonic() + 60
while cached.get("t:py") != "new":
    assert time.monotonic() < give_up, "the cache was not invalidated"
    time.sleep(0.01)
print("passed")
