import java.util.*;
import redis.clients.jedis.*;
import redis.clients.jedis.params.SetParams;

public class JedisClient {
  public static void main(String[] args) {
    for (RedisProtocol protocol : new RedisProtocol[] {null, RedisProtocol.RESP3}) {
      var config = DefaultJedisClientConfig.builder().password("secret").protocol(protocol).timeoutMillis(60_000).build();
      try (var redis = new Jedis(new HostAndPort("127.0.0.1", Integer.parseInt(args[0])), config)) {
        assert redis.set("t:jedis", "Zoë", SetParams.setParams().ex(100)).equals("OK");
        assert redis.mget("t:jedis", "t:none").equals(Arrays.asList("Zoë", null));
        assert redis.hgetAll("t:row").equals(Map.of("id", "42", "name", "Ann"));
        redis.watch("t:jedis");
        var transaction = redis.multi();
        transaction.set("t:jedis-n", "1");
        transaction.incr("t:jedis-n");
        assert transaction.exec().equals(List.of("OK", 2L));
      }
    }
    System.out.println("passed");
  }
}
