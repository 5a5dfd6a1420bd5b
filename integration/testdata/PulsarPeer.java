import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;

/**
 * Writes with Pulsar's producer and reads with its TableView. The argument is the broker's URL.
 * Each line of input is a javaRequest, and is answered by a javaAnswer on standard error.
 */
public class PulsarPeer {
    public static class User {
        public String name;
        public int age;
    }

    /** A schema, and how its values are spelled in requests and answers. */
    record Kind<V>(Schema<V> schema, Function<String, V> parse, Function<V, String> format) {}

    static final Map<String, Kind<?>> KINDS = Map.of(
        "bytes", new Kind<>(Schema.BYTES, s -> s.getBytes(StandardCharsets.UTF_8), b -> new String(b, StandardCharsets.UTF_8)),
        "string", new Kind<>(Schema.STRING, s -> s, s -> s),
        "int32", new Kind<>(Schema.INT32, Integer::valueOf, Object::toString),
        "int64", new Kind<>(Schema.INT64, Long::valueOf, Object::toString),
        "json", new Kind<>(Schema.JSON(User.class), PulsarPeer::user, u -> u.age + " " + u.name));

    static User user(String text) {
        var parts = text.split(" ", 2);
        var user = new User();
        user.age = Integer.parseInt(parts[0]);
        user.name = parts[1];
        return user;
    }

    public static void main(String[] args) throws Exception {
        // The client's log takes standard output, whatever System.out is.
        var answers = System.err;
        System.setErr(System.out);
        var json = new ObjectMapper();
        var client = PulsarClient.builder().serviceUrl(args[0]).build();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var request = json.readTree(line);
            var kind = KINDS.get(request.get("schema").asText());
            Map<String, ?> answer;
            try {
                answer = request.has("writes")
                    ? Map.of("partitions", write(client, kind, request))
                    : Map.of("rows", view(client, kind, request));
            } catch (Exception e) {
                answer = Map.of("error", e.toString());
            }
            answers.write(json.writeValueAsBytes(answer));
            answers.println();
        }
        Runtime.getRuntime().halt(0);
    }

    static <V> List<Integer> write(PulsarClient client, Kind<V> kind, JsonNode request) throws Exception {
        try (var producer = client.newProducer(kind.schema()).topic(request.get("topic").asText())
                .enableBatching(request.get("batched").asBoolean())
                .batchingMaxMessages(5).batchingMaxPublishDelay(1, TimeUnit.HOURS)
                .compressionType(CompressionType.valueOf(request.get("compression").asText()))
                .compressionMinMsgBodySize(0)
                .create()) {
            var receipts = new ArrayList<CompletableFuture<MessageId>>();
            for (var write : request.get("writes")) {
                var value = write.get("value");
                receipts.add(producer.newMessage().key(write.get("key").asText())
                    .value(value.isNull() ? null : kind.parse().apply(value.asText())).sendAsync());
            }
            producer.flush();
            var partitions = new ArrayList<Integer>();
            for (var receipt : receipts) {
                partitions.add(((MessageIdAdv) receipt.get()).getPartitionIndex());
            }
            return partitions;
        }
    }

    static <V> Map<String, String> view(PulsarClient client, Kind<V> kind, JsonNode request) throws Exception {
        try (var view = client.newTableViewBuilder(kind.schema()).topic(request.get("topic").asText())
                .createAsync().get(30, TimeUnit.SECONDS)) {
            var rows = new TreeMap<String, String>();
            view.forEach((key, value) -> rows.put(key, kind.format().apply(value)));
            return rows;
        }
    }
}
