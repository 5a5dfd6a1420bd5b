import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own client, with its default partitioner. Bytes are written in hex after an "x", and null as "-".
 *
 * <p>"produce BROKERS" reads lines of TOPIC CODEC KEY VALUE [NAME VALUE ...]; an empty line ends the batches.
 * "consume BROKERS TOPIC" prints lines of PARTITION OFFSET MILLISECONDS KEY VALUE [NAME VALUE ...].
 */
public class JavaClient {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("produce")) {
            produce(args[1]);
        } else {
            consume(args[1], args[2]);
        }
    }

    private static void produce(String brokers) throws Exception {
        var producers = new HashMap<String, KafkaProducer<byte[], byte[]>>();
        var outcomes = new ArrayList<Future<RecordMetadata>>();
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            if (line.isEmpty()) {
                producers.values().forEach(KafkaProducer::flush);
                continue;
            }
            var fields = line.split(" ");
            var record = new ProducerRecord<>(fields[0], parse(fields[2]), parse(fields[3]));
            for (int i = 4; i < fields.length; i += 2) {
                record.headers().add(new String(parse(fields[i])), parse(fields[i + 1]));
            }
            var producer = producers.computeIfAbsent(fields[1], codec -> new KafkaProducer<>(
                Map.of("bootstrap.servers", brokers, "compression.type", codec, "linger.ms", "1000", "batch.size", "500000"),
                new ByteArraySerializer(), new ByteArraySerializer()));
            outcomes.add(producer.send(record));
        }
        producers.values().forEach(KafkaProducer::close);
        for (var outcome : outcomes) {
            outcome.get();
        }
    }

    private static void consume(String brokers, String topic) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "fetch.max.wait.ms", "10");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var r : consumer.poll(Duration.ofMillis(100))) {
                    var line = new StringBuilder(r.partition() + " " + r.offset() + " " + r.timestamp());
                    line.append(print(r.key())).append(print(r.value()));
                    r.headers().forEach(h -> line.append(print(h.key().getBytes())).append(print(h.value())));
                    System.out.println(line);
                }
            }
        }
    }

    private static byte[] parse(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field.substring(1));
    }

    private static String print(byte[] bytes) {
        return bytes == null ? " -" : " x" + HexFormat.of().formatHex(bytes);
    }
}
