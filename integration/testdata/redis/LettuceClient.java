import io.lettuce.core.*;
import java.util.*;

public class LettuceClient {
  public static void main(String[] args) {
    try (var client = RedisClient.create("redis://secret@127.0.0.1:" + args[0]); var connection = client.connect()) {
      var redis = connection.sync();
      assert redis.set("t:lettuce", "Zoë", SetArgs.Builder.ex(100)).equals("OK");
      assert redis.get("t:lettuce").equals("Zoë") && redis.get("t:none") == null;
      assert redis.hgetall("t:row").equals(Map.of("id", "42", "name", "Ann"));
      redis.multi();
      redis.set("t:lettuce-n", "1");
      redis.incr("t:lettuce-n");
      assert redis.exec().stream().toList().equals(List.of("OK", 2L));
      assert ScanIterator.scan(redis, ScanArgs.Builder.matches("t:lettuce*").limit(1)).stream().toList().equals(List.of("t:lettuce", "t:lettuce-n"));
    }
    System.out.println("passed");
  }
}
