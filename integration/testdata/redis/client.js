const assert = require("node:assert/strict");
const { once } = require("node:events");
const { Redis } = require("ioredis");

async function main() {
  const redis = new Redis({ host: "127.0.0.1", port: Number(process.argv[2]), password: "secret" });
  const listener = redis.duplicate();
  await listener.subscribe("__keyspace@0__:t:js");
  const heard = once(listener, "message");
  assert.equal(await redis.set("t:js", "Zoë", "EX", 100), "OK");
  assert.deepEqual(await heard, ["__keyspace@0__:t:js", "set"]);
  assert.deepEqual(await redis.mget("t:js", "t:none"), ["Zoë", null]);
  assert.deepEqual({ ...(await redis.hgetall("t:row")) }, { id: "42", name: "Ann" });
  assert.deepEqual(await redis.multi().set("t:js-n", 1).incr("t:js-n").exec(), [[null, "OK"], [null, 2]]);
  assert.deepEqual((await redis.scanStream({ match: "t:js*", count: 1 }).toArray()).flat(), ["t:js", "t:js-n"]);
  await Promise.all([redis.quit(), listener.quit()]);
  console.log("passed");
}

main();
