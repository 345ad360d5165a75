//! Every option of Flink CDC's MySQL source and of Debezium's MySQL connector, and what becomes of it.

use Rule::*;

#[derive(Clone, Copy)]
pub enum Rule {
    /// The value goes to this flag as it is.
    Same(&'static str),
    /// Each of their values, then `=` and the flag's value. Nothing after the `=` leaves the flag out.
    Choice(&'static str, &'static str),
    /// A Debezium list of patterns.
    List(&'static str),
    /// A Flink CDC pipeline's list of tables.
    PipelineList(&'static str),
    DatabaseName,
    TableName,
    /// A pattern for the columns that a Flink table declares.
    DeclaredColumns,
    /// A time, in milliseconds unless it has a unit.
    Timeout,
    Operations,
    StartupMode,
    /// It says where one of the startup modes begins.
    StartupDetail,
    Producer,
    /// It means nothing here, for this reason.
    Unused(&'static str),
    /// These values are how rowtide works. Any other is refused, with this remedy.
    Only(&'static str, &'static str),
    /// Ignoring it would change the data or weaken security. With the remedy.
    Refused(&'static str),
    /// A Java key store, for which this flag must stand in.
    KeyStore(&'static str),
}

impl Rule {
    /// The flag that the option sets. `host`, `port`, `user` and `password` stand for the parts of the URL.
    pub fn flag(self) -> Option<&'static str> {
        match self {
            Same(flag) | Choice(flag, _) | List(flag) | PipelineList(flag) | KeyStore(flag) => Some(flag),
            DatabaseName => Some("databases"),
            TableName => Some("tables"),
            DeclaredColumns => Some("columns"),
            Timeout => Some("connect-timeout"),
            Operations => Some("skip-ops"),
            StartupMode => Some("startup"),
            Producer => Some("kafka"),
            StartupDetail | Unused(_) | Only(..) | Refused(_) => None,
        }
    }
}

/// The key under which a Flink table's column list joins its options.
pub const COLUMN_LIST: &str = "(columns)";

const SWITCH: &str = "true=true false=false";
const ACTIONS: &str = "fail=fail warn=warn skip=skip ignore=skip";
const SSL_MODES: &str =
    "disabled=disabled preferred=preferred required=required verify_ca=verify-ca verify_identity=verify-identity";
const SNAPSHOT_MODES: &str =
    "initial=initial initial_only=snapshot when_needed=when-needed no_data=latest schema_only=latest never=earliest";

/// Names are as in [`Setting::name`](super::setting::Setting::name). A final `*` stands for any ending.
const OPTIONS: &[(&str, Rule)] = &[
    ("connector type", Only("mysql-cdc mysql source", "rowtide reads MySQL and MariaDB only")),
    (
        "connector.class",
        Only(
            "io.debezium.connector.mysql.MySqlConnector io.debezium.connector.mariadb.MariaDbConnector \
             MySqlConnector MariaDbConnector",
            "rowtide reads MySQL and MariaDB only",
        ),
    ),
    // The connection
    ("hostname database.hostname", Same("host")),
    ("port database.port", Same("port")),
    ("username database.user", Same("user")),
    ("password database.password", Same("password")),
    ("server-id database.server.id", Same("server-id")),
    ("connect.timeout connect.timeout.ms", Timeout),
    ("database.ssl.mode database.sslmode", Choice("ssl-mode", SSL_MODES)),
    ("database.usessl", Choice("ssl-mode", "true=required false=disabled")),
    ("database.requiressl", Choice("ssl-mode", "true=required false=")),
    ("database.verifyservercertificate", Choice("ssl-mode", "true=verify-ca false=")),
    ("database.allowpublickeyretrieval", Choice("get-server-public-key", SWITCH)),
    ("database.serverrsapublickeyfile", Same("server-public-key-path")),
    ("database.ssl.truststore database.trustcertificatekeystoreurl", KeyStore("ssl-ca")),
    ("database.ssl.keystore database.clientcertificatekeystoreurl", KeyStore("ssl-cert")),
    (
        "database.ssl.truststore.* database.ssl.keystore.* database.trustcertificatekeystore* \
         database.clientcertificatekeystore*",
        Unused("certificates come from PEM files"),
    ),
    (
        "database.enabledtlsprotocols database.tlsversions database.enabledsslciphersuites database.tlsciphersuites",
        Refused("rowtide uses TLS 1.2 or 1.3 with modern ciphers; narrow them on the server"),
    ),
    ("database.initial.statements database.sessionvariables", Refused("rowtide sets up its own sessions")),
    // Which tables
    ("database-name", DatabaseName),
    ("table-name", TableName),
    ("tables", PipelineList("tables")),
    ("tables.exclude", PipelineList("exclude-tables")),
    ("database.include.list database.whitelist", List("databases")),
    ("database.exclude.list database.blacklist", List("exclude-databases")),
    ("table.include.list table.whitelist", List("tables")),
    ("table.exclude.list table.blacklist", List("exclude-tables")),
    (COLUMN_LIST, DeclaredColumns),
    ("column.include.list column.whitelist", List("columns")),
    ("column.exclude.list column.blacklist", List("exclude-columns")),
    ("table.ignore.builtin", Only("true", "name system databases with --databases")),
    ("skipped.operations", Operations),
    ("include.schema.changes schema-change.enabled", Choice("skip-ops", "true= false=ddl")),
    ("gtid.source.includes gtid.source.excludes", Refused("use --include-gtids or --exclude-gtids")),
    // Where to start
    ("scan.startup.mode", StartupMode),
    (
        "scan.startup.specific-offset.file scan.startup.specific-offset.pos scan.startup.specific-offset.gtid-set \
         scan.startup.timestamp-millis",
        StartupDetail,
    ),
    (
        "scan.startup.specific-offset.skip-events scan.startup.specific-offset.skip-rows",
        Only("0", "rowtide starts with a whole transaction, so the skipped changes would come again"),
    ),
    ("snapshot.mode", Choice("startup", SNAPSHOT_MODES)),
    ("scan.incremental.snapshot.chunk.size incremental.snapshot.chunk.size", Same("chunk-size")),
    ("snapshot.max.threads", Same("parallelism")),
    (
        "snapshot.select.statement.overrides* snapshot.include.collection.list scan.snapshot.filters",
        Refused("a snapshot reads every row of every captured table"),
    ),
    ("snapshot.query.mode", Only("select_all", "a snapshot reads every row of every captured table")),
    // Values and records
    ("binary.handling.mode", Choice("binary", "bytes=base64 base64=base64 base64-url-safe=base64-url-safe hex=hex")),
    ("decimal.handling.mode", Choice("decimal", "precise=precise string=string double=double")),
    ("bigint.unsigned.handling.mode", Choice("bigint-unsigned", "long=long precise=precise")),
    (
        "time.precision.mode",
        Choice("time-precision", "adaptive_time_microseconds=adaptive connect=connect isostring=isostring"),
    ),
    ("topic.prefix database.server.name", Same("topic-prefix")),
    ("tombstones.on.delete", Choice("no-tombstones", "true=false false=true")),
    ("provide.transaction.metadata", Choice("transaction-records", SWITCH)),
    (
        "value.converter.schemas.enable key.converter.schemas.enable converter.schemas.enable schemas.enable \
         format.value.schemas.enable format.key.schemas.enable format.schemas.enable",
        Choice("schemas", SWITCH),
    ),
    ("value.converter key.converter", Only("org.apache.kafka.connect.json.JsonConverter", "rowtide writes JSON")),
    ("format.value format.key", Only("json", "rowtide writes JSON")),
    ("value.converter.decimal.format key.converter.decimal.format", Only("base64", "use --decimal")),
    ("producer.override.*", Producer),
    (
        "producer.override.sasl.jaas.config producer.override.ssl.truststore.* producer.override.ssl.keystore.*",
        Refused("give librdkafka's properties with --kafka, such as sasl.username and ssl.ca.location"),
    ),
    ("column.mask.* column.truncate.*", Refused("rowtide does not mask values; use --exclude-columns")),
    ("transforms transform route converters post.processors", Refused("rowtide delivers rows as they are")),
    ("message.key.columns", Refused("records are keyed by the primary key, or else by a unique key")),
    ("scan.read-changelog-as-append-only.enabled", Only("false", "updates and deletes are delivered as such")),
    ("include.query", Only("false", "records do not hold the statement")),
    ("column.propagate.source.type datatype.propagate.source.type", Refused("schemas do not hold MySQL's types")),
    ("field.name.adjustment.mode schema.name.adjustment.mode", Only("none", "names are kept as they are")),
    ("sanitize.field.names", Only("false", "names are kept as they are")),
    (
        "topic.naming.strategy",
        Only(
            "io.debezium.schema.DefaultTopicNamingStrategy io.debezium.schema.SchemaTopicNamingStrategy",
            "topics are named PREFIX.DATABASE.TABLE",
        ),
    ),
    ("topic.delimiter", Only(".", "topics are named PREFIX.DATABASE.TABLE")),
    ("topic.transaction", Only("transaction", "that topic is named PREFIX.transaction")),
    (
        "sourceinfo.struct.maker transaction.metadata.factory source.struct.version",
        Only(
            "io.debezium.connector.mysql.MySqlSourceInfoStructMaker \
             io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory v2",
            "records have Debezium's default layout",
        ),
    ),
    // Problems
    (
        "event.processing.failure.handling.mode event.deserialization.failure.handling.mode",
        Choice("on-bad-event", ACTIONS),
    ),
    ("inconsistent.schema.handling.mode", Choice("on-schema-mismatch", ACTIONS)),
    (
        "schema.history.internal.skip.unparseable.ddl database.history.skip.unparseable.ddl",
        Choice("skip-unparseable-ddl", SWITCH),
    ),
    // What rowtide has no need of
    (
        "server-time-zone database.servertimezone database.connectiontimezone",
        Unused("a TIMESTAMP is always in UTC, and a DATETIME has no zone"),
    ),
    (
        "event.converting.failure.handling.mode enable.time.adjuster use.legacy.json.format \
         treat-tinyint1-as-boolean.enabled database.tinyint1isbit database.zerodatetimebehavior \
         database.yearisdatetype database.useunicode database.characterencoding database.charactersetresults \
         value.converter.replace.null.with.default key.converter.replace.null.with.default",
        Unused("values are always as MySQL holds them"),
    ),
    (
        "scan.incremental.snapshot.enabled scan.incremental.snapshot.chunk.key-column \
         scan.incremental.snapshot.backfill.skip scan.incremental.snapshot.unbounded-chunk-first.enabled \
         scan.incremental.close-idle-reader.enabled scan.snapshot.fetch.size chunk-meta.group.size \
         chunk-key.even-distribution.factor.lower-bound chunk-key.even-distribution.factor.upper-bound \
         split-key.even-distribution.factor.lower-bound split-key.even-distribution.factor.upper-bound \
         snapshot.locking.mode snapshot.locking.mode.custom.name snapshot.lock.timeout.ms snapshot.fetch.size \
         snapshot.delay.ms streaming.delay.ms snapshot.max.threads.multiplier legacy.snapshot.max.threads \
         snapshot.mode.custom.name snapshot.mode.configuration.based.* snapshot.query.mode.custom.name \
         snapshot.tables.order.by.row.count min.row.count.to.stream.results incremental.snapshot.watermarking.strategy \
         incremental.snapshot.allow.schema.changes read.only",
        Unused("a snapshot always goes by key, in chunks and without locks"),
    ),
    (
        "scan.newly-added-table.enabled scan.binlog.newly-added-table.enabled snapshot.new.tables \
         scan.parse.online.schema.changes.enabled",
        Unused("every table that matches is captured, whenever it appears"),
    ),
    (
        "schema.history.internal schema.history.internal.* database.history database.history.* offset.storage \
         offset.storage.* offset.flush.* offset.commit.policy exactly.once.support transaction.boundary* \
         gtid.ignore.on.recovery gtid.new.channel.position gtid.source.filter.dml.events",
        Unused("the position and the schema are in rowtide's own checkpoint"),
    ),
    (
        "heartbeat.interval heartbeat.interval.ms heartbeat.topics.prefix heartbeat.action.query topic.heartbeat.*",
        Unused("the checkpoint advances without heartbeat records"),
    ),
    (
        "sink sink.* bootstrap.servers topic.creation.*",
        Unused("--to and --kafka choose the destination, and the broker's defaults shape its topics"),
    ),
    (
        "connect.max-retries connection.pool.size connect.keep.alive connect.keep.alive.interval.ms \
         connection.validation.timeout.ms errors.* retriable.restart.connector.wait.ms use.nongraceful.disconnect \
         binlog.net.read.timeout binlog.net.write.timeout database.query.timeout.ms database.server.id.offset \
         database.jdbc.driver database.protocol database.autoreconnect database.connecttimeout database.sockettimeout \
         database.usecursorfetch database.usecompression database.rewritebatchedstatements connector.adapter \
         max.batch.size max.queue.size max.queue.size.in.bytes poll.interval.ms query.fetch.size binlog.buffer.size \
         topic.cache.size record.processing.* executor.shutdown.timeout.ms memory.management.* guardrail.* \
         ddl.parser.type internal.*",
        Unused("rowtide manages its own connections, retries and buffers"),
    ),
    (
        "name tasks tasks.max pipeline plugin.path config.providers* config.action.reload header.converter* quarkus.* \
         transforms.* predicates predicates.* value.converter.* key.converter.* signal.* notification.* \
         openlineage.* custom.metric.tags custom.sanitize.pattern statistics.metrics.enabled",
        Unused("rowtide runs by itself, outside Kafka Connect and Flink"),
    ),
    (
        "metadata.list include-comments.enabled include.schema.comments extended.headers.enabled",
        Unused("a record's metadata is fixed"),
    ),
];

fn all() -> impl Iterator<Item = (&'static str, Rule)> {
    OPTIONS.iter().flat_map(|&(names, rule)| names.split_whitespace().map(move |name| (name, rule)))
}

/// The rule for an option: its own, or that of the longest beginning.
pub fn rule(name: &str) -> Option<Rule> {
    let fit = |known: &str| match known.strip_suffix('*') {
        Some(start) => name.starts_with(start).then_some(start.len()),
        None => (known == name).then_some(usize::MAX),
    };
    all().filter_map(|(known, rule)| Some((fit(known)?, rule))).max_by_key(|&(fit, _)| fit).map(|(_, rule)| rule)
}

/// The option that was most likely meant, if any is close.
pub fn nearest(name: &str) -> Option<&'static str> {
    let name: String = name.chars().take(100).collect();
    let scores = all().map(|(known, _)| (strsim::normalized_damerau_levenshtein(&name, known), known));
    scores.filter(|&(score, _)| score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_option_has_one_rule() {
        let mut seen = std::collections::HashSet::new();
        for (name, _) in super::all() {
            assert!(seen.insert(name) && name == name.to_lowercase(), "{name}");
        }
    }
}
