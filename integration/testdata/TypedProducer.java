import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;

/**
 * Writes users in two versions of a schema. The arguments are the broker's URL, and then
 * TOPIC,avro|json,BATCHED for each topic.
 */
public class TypedProducer {
    public static class First {
        public static class User {
            public String name;
            public int age;
        }
    }

    public static class Second {
        public static class User {
            public String name;
            public int age;
            public String email;
        }
    }

    static First.User user(String name, int age) {
        var user = new First.User();
        user.name = name;
        user.age = age;
        return user;
    }

    static Second.User user(String name, int age, String email) {
        var user = new Second.User();
        user.name = name;
        user.age = age;
        user.email = email;
        return user;
    }

    static <V> Producer<V> open(PulsarClient client, String[] spec, Class<V> type) throws Exception {
        return client.newProducer(spec[1].equals("avro") ? Schema.AVRO(type) : Schema.JSON(type)).topic(spec[0])
            .enableBatching(Boolean.parseBoolean(spec[2])).batchingMaxPublishDelay(1, TimeUnit.HOURS)
            .compressionType(CompressionType.LZ4).compressionMinMsgBodySize(0).create();
    }

    static <V> void send(Producer<V> producer, String key, V value) {
        producer.newMessage().key(key).value(value).sendAsync();
    }

    public static void main(String[] args) throws Exception {
        var client = PulsarClient.builder().serviceUrl(args[0]).build();
        for (int i = 1; i < args.length; i++) {
            var spec = args[i].split(",");
            var first = open(client, spec, First.User.class);
            send(first, "a", user("Ann", 1));
            send(first, "b", user("Bo", 2));
            send(first, "c", user("Cy", 3));
            first.flush();
            var second = open(client, spec, Second.User.class);
            send(second, "b", user("Bö", -4, "bo@example.com"));
            send(second, "c", null);
            send(second, "d", user("Di", 5, "di@example.com"));
            second.flush();
        }
        Runtime.getRuntime().halt(0);
    }
}
