import static java.util.stream.Collectors.joining;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.HexFormat;
import java.util.stream.IntStream;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.ResultKind;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

/**
 * Runs a script on a local mini-cluster. Each statement ends with a semicolon at the end of a line. A query's
 * changelog is printed a row to a line, with tabs between the query's number, the kind of change and each value.
 */
public class RunSql {
    public static void main(String[] args) throws Exception {
        var flink = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        flink.getConfig().set("parallelism.default", "2").set("table.local-time-zone", "UTC");
        int queries = 0;
        for (String statement : Files.readString(Path.of(args[0])).split(";\n")) {
            if (statement.isBlank()) continue;
            var result = flink.executeSql(statement);
            if (result.getResultKind() != ResultKind.SUCCESS_WITH_CONTENT) continue;
            int query = queries++;
            result.collect().forEachRemaining(
                    row -> System.out.println(query + "\t" + row.getKind().shortString() + "\t" + text(row, "\t")));
        }
    }

    private static String text(Row row, String separator) {
        return IntStream.range(0, row.getArity()).mapToObj(index -> text(row.getField(index))).collect(joining(separator));
    }

    /** A spelling that loses nothing, and that MySQL can produce too. */
    private static String text(Object value) {
        if (value instanceof byte[] bytes) return HexFormat.of().withUpperCase().formatHex(bytes);
        if (value instanceof BigDecimal number) return number.toPlainString();
        if (value instanceof Float number) return String.valueOf(number.doubleValue());
        if (value instanceof Instant instant) return text(LocalDateTime.ofInstant(instant, ZoneOffset.UTC));
        if (value instanceof LocalDateTime time) return DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS").format(time);
        if (value instanceof Row row) return text(row, ",");
        if (value instanceof Float[] vector) {
            var bytes = ByteBuffer.allocate(4 * vector.length).order(ByteOrder.LITTLE_ENDIAN);
            for (float element : vector) bytes.putFloat(element);
            return text(bytes.array());
        }
        return String.valueOf(value);
    }
}
