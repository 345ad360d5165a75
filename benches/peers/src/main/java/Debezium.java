import static java.nio.charset.StandardCharsets.UTF_8;

import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import io.debezium.relational.history.AbstractSchemaHistory;
import io.debezium.relational.history.HistoryRecord;
import java.nio.ByteBuffer;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.logging.LogManager;
import java.util.stream.Collectors;
import org.apache.kafka.connect.storage.MemoryOffsetBackingStore;

/** Runs Debezium's embedded engine to JSON, and prints the time from its first record to its last. */
public class Debezium {
    private static final long PATIENCE_MILLIS = 60_000;

    private static String startOffset;
    private static long firstRecordNanos;
    private static volatile long rows;

    public static void main(String[] args) throws Exception {
        LogManager.getLogManager().reset();
        String port = args[1];
        long expected = Long.parseLong(args[2]);
        boolean stream = args[0].equals("stream");
        if (stream) startOffset = startOfNewestBinlog(port);

        var engine = DebeziumEngine.create(JsonByteArray.class)
                .using(properties(port, stream))
                .using((success, message, error) -> { if (!success) fail(message); })
                .notifying((records, committer) -> count(records, expected))
                .build();
        new Thread(engine).start();
        for (long before = -1; rows != before; Thread.sleep(PATIENCE_MILLIS)) {
            before = rows;
        }
        fail("only %d of %d rows came".formatted(rows, expected));
    }

    private static Properties properties(String port, boolean stream) {
        var properties = new Properties();
        properties.putAll(Map.of(
                "name", "bench",
                "topic.prefix", "bench",
                "connector.class", "io.debezium.connector.mysql.MySqlConnector",
                "database.hostname", "127.0.0.1",
                "database.port", port,
                "database.user", "root",
                "database.password", "",
                "database.server.id", "5400",
                "database.include.list", "bench"));
        properties.putAll(Map.of(
                "snapshot.mode", stream ? "configuration_based" : "initial_only",
                "snapshot.mode.configuration.based.start.stream", "true"));
        // One record for each row change, with no schema in it and nothing stored.
        properties.putAll(Map.of(
                "include.schema.changes", "false",
                "tombstones.on.delete", "false",
                "extended.headers.enabled", "false",
                "converter.schemas.enable", "false",
                "key.converter.schemas.enable", "false",
                "value.converter.schemas.enable", "false",
                "offset.storage", Offsets.class.getName(),
                "schema.history.internal", History.class.getName()));
        // Tuned for throughput. By default it sleeps for 500 ms whenever its queue runs low.
        properties.putAll(Map.of(
                "poll.interval.ms", "5",
                "max.batch.size", "4096",
                "max.queue.size", "16384",
                "database.ssl.mode", "disabled",
                "snapshot.max.threads", String.valueOf(Runtime.getRuntime().availableProcessors())));
        return properties;
    }

    /** The clock starts once the first batch has been made, so Debezium gets that one for nothing. */
    private static void count(List<ChangeEvent<byte[], byte[]>> records, long expected) {
        if (rows == 0) firstRecordNanos = System.nanoTime();
        rows += records.stream().filter(record -> record.value() != null).count();
        if (rows >= expected) {
            System.out.printf(Locale.ROOT, "%d %.4f%n", rows, (System.nanoTime() - firstRecordNanos) / 1e9);
            Runtime.getRuntime().halt(0);
        }
    }

    private static void fail(String message) {
        System.err.println("Debezium failed: " + message);
        Runtime.getRuntime().halt(1);
    }

    private static String startOfNewestBinlog(String port) throws SQLException {
        try (var connection = DriverManager.getConnection("jdbc:mysql://127.0.0.1:" + port, "root", "")) {
            var logs = connection.createStatement().executeQuery("SHOW BINARY LOGS");
            String newest = null;
            while (logs.next()) newest = logs.getString(1);
            var events = connection.createStatement().executeQuery("SHOW BINLOG EVENTS IN '" + newest + "' LIMIT 1, 1");
            String previousGtids = events.next() ? events.getString("Info").replace("\n", "") : "";
            var mode = connection.createStatement().executeQuery("SELECT @@gtid_mode");
            // Debezium fails on an empty saved set. No transaction precedes this log, so its own start is as good.
            if (previousGtids.isEmpty() && mode.next() && mode.getString(1).equals("ON")) return null;
            return "{\"file\":\"%s\",\"pos\":4,\"gtids\":\"%s\"}".formatted(newest, previousGtids);
        }
    }

    /** Debezium has no option to start at a position, so it finds one here as if it had saved it. */
    public static class Offsets extends MemoryOffsetBackingStore {
        @Override
        public Future<Map<ByteBuffer, ByteBuffer>> get(Collection<ByteBuffer> keys) {
            if (startOffset == null) return super.get(keys);
            byte[] offset = startOffset.getBytes(UTF_8);
            return CompletableFuture.completedFuture(
                    keys.stream().collect(Collectors.toMap(key -> key, key -> ByteBuffer.wrap(offset))));
        }

        @Override
        public Set<Map<String, Object>> connectorPartitions(String connector) {
            return Set.of();
        }
    }

    /** A history that is empty but exists, as a saved position demands. The binlog holds the CREATE TABLEs. */
    public static class History extends AbstractSchemaHistory {
        @Override
        protected void storeRecord(HistoryRecord record) {}

        @Override
        protected void recoverRecords(Consumer<HistoryRecord> records) {}

        @Override
        public boolean exists() {
            return true;
        }

        @Override
        public boolean storageExists() {
            return true;
        }
    }
}
