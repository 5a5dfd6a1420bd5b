import java.nio.ByteBuffer;
import java.security.MessageDigest;

/** What the Java peers share. */
public class Peer {
    public interface Job {
        void run() throws Exception;
    }

    /** Runs a job and ends the JVM. The state is thrown away, so it need not be closed. */
    public static void run(Job job) {
        int status = 0;
        try {
            job.run();
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    public static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    /** The twin of digest in workload.go. */
    public static class Digest {
        private final MessageDigest sha;
        private long rows, sum;

        public Digest() throws Exception {
            sha = MessageDigest.getInstance("SHA-256");
        }

        public void add(byte[] key, byte[] value) {
            sha.update(ByteBuffer.allocate(4).putInt(key.length).array());
            sha.update(key);
            sum += ByteBuffer.wrap(sha.digest(value)).getLong();
            rows++;
        }

        /** Returns a peerReport. */
        public String report(long wall, long cpu) {
            return "{\"wall_ns\":" + wall + ",\"cpu_ns\":" + cpu + ",\"rows\":" + rows
                + ",\"sum\":" + Long.toUnsignedString(sum) + "}";
        }
    }
}
