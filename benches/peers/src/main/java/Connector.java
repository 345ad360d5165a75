import com.github.shyiko.mysql.binlog.BinaryLogFileReader;
import com.github.shyiko.mysql.binlog.event.DeleteRowsEventData;
import com.github.shyiko.mysql.binlog.event.Event;
import com.github.shyiko.mysql.binlog.event.EventData;
import com.github.shyiko.mysql.binlog.event.TransactionPayloadEventData;
import com.github.shyiko.mysql.binlog.event.UpdateRowsEventData;
import com.github.shyiko.mysql.binlog.event.WriteRowsEventData;
import com.github.shyiko.mysql.binlog.event.deserialization.EventDeserializer;
import com.github.shyiko.mysql.binlog.event.deserialization.EventDeserializer.CompatibilityMode;
import java.io.BufferedInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.Locale;

/** Decodes every row of a binlog file several times, and prints the best time, which is a warm one. */
public class Connector {
    private static final int RUNS = 7;

    public static void main(String[] args) throws IOException {
        long rows = 0;
        long best = Long.MAX_VALUE;
        for (int run = 0; run < RUNS; run++) {
            long start = System.nanoTime();
            rows = decode(args[0]);
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.printf(Locale.ROOT, "%d %.4f%n", rows, best / 1e9);
    }

    private static long decode(String path) throws IOException {
        // Its cheapest modes that lose nothing: no date objects, and no conversion of text.
        var deserializer = new EventDeserializer();
        deserializer.setCompatibilityMode(
                CompatibilityMode.DATE_AND_TIME_AS_LONG_MICRO, CompatibilityMode.CHAR_AND_BINARY_AS_BYTE_ARRAY);
        long rows = 0;
        var input = new BufferedInputStream(new FileInputStream(path), 1 << 16);
        try (var reader = new BinaryLogFileReader(input, deserializer)) {
            for (Event event; (event = reader.readEvent()) != null; ) {
                rows += rows(event);
            }
        }
        return rows;
    }

    private static long rows(Event event) {
        EventData data = event.getData();
        if (data instanceof WriteRowsEventData inserts) return inserts.getRows().size();
        if (data instanceof UpdateRowsEventData updates) return updates.getRows().size();
        if (data instanceof DeleteRowsEventData deletes) return deletes.getRows().size();
        if (data instanceof TransactionPayloadEventData payload) {
            return payload.getUncompressedEvents().stream().mapToLong(Connector::rows).sum();
        }
        return 0;
    }
}
