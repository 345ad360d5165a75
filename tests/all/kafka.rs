//! `--to kafka://` against a real broker.
#![cfg(feature = "cli")]

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/shop.binlog");

#[test]
#[cfg(not(feature = "kafka"))]
fn says_how_to_get_kafka() {
    crate::support::rowtide(["decode", SHOP, "--to", "kafka://127.0.0.1:1"]).fails(2, &["--features kafka"]);
}

#[cfg(feature = "kafka")]
mod with_a_broker {
    use std::collections::{BTreeMap, BTreeSet};
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::thread;
    use std::time::Duration;

    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use mysql::prelude::Queryable;
    use rdkafka::Message;
    use rowtide::change::Checkpoint;
    use rowtide::sink::{Kafka, KafkaOptions, Sink};
    use serde_json::{Value, json};

    use super::SHOP;
    use crate::support::kafka::Broker;
    use crate::support::live::{Running, check_strict_changelog};
    use crate::support::{Run, Server, Version, command, rowtide, temp_dir};

    const PASSWORD: &str = "tide-s3cret";

    /// Each scenario has a database and a topic prefix of one name.
    struct Lab {
        broker: Broker,
        server: Server,
        folder: tempfile::TempDir,
    }

    impl Lab {
        fn start(properties: &[&str]) -> Self {
            let folder = temp_dir();
            for arguments in
                ["-genkeypair -keyalg EC -dname CN=broker -ext san=ip:127.0.0.1", "-exportcert -rfc -file ca.pem"]
            {
                let mut keytool = Command::new("keytool");
                keytool.args(arguments.split(' ')).args(["-keystore", "broker.p12", "-storepass", "unguarded"]);
                Run::of(keytool.current_dir(&folder)).success();
            }
            let login = "org.apache.kafka.common.security.plain.PlainLoginModule required";
            let broker = Broker::start(&[properties, &[
                "num.partitions=3",
                "auto.create.topics.enable=false",
                "listeners=PLAINTEXT://127.0.0.1:{PORT},CONTROLLER://127.0.0.1:{PORT+1},SASL_SSL://127.0.0.1:{PORT+2}",
                "sasl.enabled.mechanisms=PLAIN",
                &format!("listener.name.sasl_ssl.plain.sasl.jaas.config={login} user_cdc=\"{PASSWORD}\";"),
                &format!("ssl.keystore.location={}/broker.p12", folder.path().display()),
                "ssl.keystore.password=unguarded",
            ]].concat());
            Self { broker, server: Server::with_gtids(Version::MySql84, &["--sync-binlog=0"]), folder }
        }

        fn stream(&self, name: &str, flags: &[&str]) -> Command {
            let mut command = command(["stream", &self.server.url(), "--to", &self.broker.url()]);
            command.args(["--databases", name, "--topic-prefix", name]).args(flags);
            command
        }

        fn catch_up(&self, name: &str, flags: &[&str]) -> Run {
            Run::of(self.stream(name, flags).arg("--until-caught-up"))
        }

        fn decode(&self, file: &str, name: &str, flags: &[&str]) -> Run {
            rowtide([&["decode", file, "--to", &self.broker.url(), "--topic-prefix", name], flags].concat())
        }

        fn create(&self, name: &str, sql: &str) {
            self.server.execute(&format!("CREATE DATABASE {name}; USE {name}; {sql}"));
        }

        /// The committed ids of the table `t`.
        fn ids(&self, name: &str) -> Vec<u64> {
            let records = self.broker.read(&format!("{name}.{name}.t")).concat();
            let mut ids: Vec<_> = records.iter().map(|record| record["key"]["id"].as_u64().unwrap()).collect();
            ids.sort();
            ids
        }
    }

    /// Each topic and key's records in order, without the time at which they were made.
    fn by_key(records: Vec<Value>) -> BTreeMap<String, Vec<Value>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for mut record in records {
            record["value"]
                .as_object_mut()
                .into_iter()
                .for_each(|value| value.retain(|name, _| !name.starts_with("ts_")));
            groups.entry(format!("{} {}", record["topic"], record["key"])).or_default().push(record);
        }
        groups
    }

    fn decode_sends_what_records_prints(lab: &Lab) {
        for (name, flags) in [("plain", &[][..]), ("dbz", &["--format", "debezium", "--transaction-records"])] {
            lab.decode(SHOP, name, flags).success();
            let printed = rowtide([&["decode", SHOP, "--records", "--topic-prefix", name], flags].concat()).success();
            let topics = lab.broker.topics(name).into_iter().filter(|topic| !topic.ends_with(".checkpoint"));
            let sent = topics.flat_map(|topic| lab.broker.read(&topic).concat()).collect();
            assert_eq!(by_key(sent), by_key(printed.lines()));
            assert_eq!(lab.broker.read(name).len(), 1, "DDL has one partition");
        }
    }

    fn a_failed_decode_commits_nothing(lab: &Lab) {
        let (mut log, path) = (std::fs::read(SHOP).unwrap(), lab.folder.path().join("damaged.binlog"));
        let late = log.len() - 100;
        log[late] ^= 1;
        std::fs::write(&path, log).unwrap();
        lab.decode(path.to_str().unwrap(), "damaged", &[]).fails(1, &["checksum"]);
        assert_eq!(lab.broker.read("damaged.shop.orders").concat(), [] as [Value; 0]);
    }

    fn a_decode_of_a_server_leaves_no_checkpoint(lab: &Lab) {
        lab.create("once", "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
        lab.decode(&lab.server.url(), "once", &["--databases=once"]).success();
        // A stream that found one would take no snapshot.
        lab.catch_up("once", &[]).success();
        assert_eq!(lab.ids("once"), [1, 1]);
    }

    fn a_second_process_shuts_out_the_first(lab: &Lab) {
        lab.create("fence", "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
        let mut first = Running::start(&mut lab.stream("fence", &[]));
        first.until(|_| lab.broker.sent("fence.fence.t") > 0 && lab.ids("fence") == [1]);

        // Commands that are refused leave the stream running.
        lab.catch_up("fence", &["--format", "debezium"]).fails(1, &["belongs to a stream with --format json"]);
        lab.decode(SHOP, "fence", &[]).fails(1, &["belongs to a stream", "another --topic-prefix"]);
        lab.server.execute("INSERT INTO fence.t VALUES (2)");
        first.until(|_| lab.ids("fence") == [1, 2]);

        let state = lab.folder.path().join("state");
        lab.catch_up("fence", &["--state", state.to_str().unwrap()]).success();
        lab.server.execute("INSERT INTO fence.t VALUES (3)");
        first.wait().fails(1, &["another rowtide has taken over"]);
        lab.catch_up("fence", &[]).success();
        assert_eq!(lab.ids("fence"), [1, 2, 3]);
    }

    fn a_checkpoint_may_be_larger_than_a_record(lab: &Lab) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut labels = || Vec::from_iter((0..1000).map(|_| format!("'{:032x}'", random.u128(..)))).join(",");
        let tables = String::from_iter((0..80).map(|number| format!("CREATE TABLE e{number} (e ENUM({}));", labels())));
        lab.create("large", &format!("{tables} CREATE TABLE t (id INT PRIMARY KEY)"));
        lab.catch_up("large", &["--startup", "latest"]).success();
        lab.server.execute("INSERT INTO large.t VALUES (1)");
        lab.catch_up("large", &["--startup", "latest"]).success();
        assert_eq!(lab.ids("large"), [1]);
    }

    fn a_checkpoint_costs_what_changed(lab: &Lab) {
        let columns = String::from_iter((0..20).map(|number| format!(", column_{number} INT")));
        let table = |name| format!("CREATE TABLE {name} (id INT PRIMARY KEY {columns});");
        let tables = String::from_iter((0..50).map(|number| table(format!("u{number}"))));
        lab.create("cost", &format!("{tables} CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)"));
        let definitions = || {
            let values = lab.broker.read_as("cost.checkpoint", |record| record.payload().unwrap_or_default().to_vec());
            values.concat().iter().filter(|value| value.starts_with(b"\nCREATE TABLE")).count()
        };
        lab.catch_up("cost", &[]).success();
        assert_eq!(definitions(), 51);
        let mut stream = Running::start(&mut lab.stream("cost", &[]));
        lab.server.execute("USE cost; ALTER TABLE u1 ADD n INT; DROP TABLE u2; INSERT INTO t VALUES (2)");
        stream.until(|_| lab.ids("cost") == [1, 2]);
        stream.kill();
        lab.server.execute("INSERT INTO cost.u1 (id, n) VALUES (1, 7)");
        lab.catch_up("cost", &[]).success();
        assert_eq!(lab.broker.read("cost.cost.u1").concat()[0]["value"]["after"]["n"], 7);
        assert_eq!(definitions(), 52);

        // An empty value stands in for a record that retention has deleted.
        lab.broker.put("cost.checkpoint", b"piece 0 catalog \0cost\0u3", b"");
        lab.catch_up("cost", &[]).fails(1, &["some of its records were deleted"]);
    }

    fn the_release_s_topic_resumes_whole(lab: &Lab) {
        let records: BTreeMap<String, String> =
            serde_json::from_str(include_str!("../../testdata/checkpoint-v1-kafka.json")).unwrap();
        let value = |key: &str| BASE64_STANDARD.decode(&records[key]).unwrap();
        let released = Checkpoint::from_json(&zstd::decode_all(&*value("part-0")).unwrap()).unwrap();
        assert!(released.in_snapshot());
        let pieces: BTreeMap<String, String> =
            serde_json::from_str(include_str!("../../testdata/checkpoint-v2-kafka.json")).unwrap();
        lab.broker.create("second.checkpoint", "cleanup.policy", "compact");
        for (key, value) in pieces {
            lab.broker.put("second.checkpoint", key.as_bytes(), &BASE64_STANDARD.decode(value).unwrap());
        }
        let (brokers, prefix) = (lab.broker.address(), "second".parse().unwrap());
        let options = KafkaOptions { brokers, prefix, format: "--format json".into(), ..KafkaOptions::default() };
        assert_eq!(Kafka::resume(&options).unwrap().1.unwrap().to_json(), released.to_json());
        for policy in ["compact", "delete"] {
            let topic = format!("{policy}.checkpoint");
            lab.broker.create(&topic, "cleanup.policy", policy);
            records.keys().for_each(|key| lab.broker.put(&topic, key.as_bytes(), &value(key)));
            let (brokers, prefix) = (lab.broker.address(), policy.parse().unwrap());
            let options = KafkaOptions { brokers, prefix, format: "--format json".into(), ..KafkaOptions::default() };
            for _ in ["as released", "in pieces"] {
                let (mut sink, saved) = Kafka::resume(&options).unwrap();
                assert_eq!(saved.as_ref().unwrap().to_json(), released.to_json());
                sink.commit(&saved.unwrap().into()).and_then(|()| sink.finish(true)).unwrap();
            }
            // A topic that deletes old records gets all of them again at each start.
            let copies = lab.broker.read_as(&topic, |record| record.key() == Some(b"piece 0 field server")).concat();
            assert_eq!(copies.iter().filter(|&&found| found).count(), if policy == "delete" { 2 } else { 1 });
        }
    }

    fn batches_fit_a_topic_s_limit(lab: &Lab) {
        let insert = |table, ids: std::ops::Range<u64>| {
            let rows = Vec::from_iter(ids.map(|id| format!("({id})"))).join(",");
            lab.server.execute(&format!("INSERT INTO small.{table} VALUES {rows}"));
        };
        lab.create("small", "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE late LIKE t");
        lab.broker.create("small.small.t", "max.message.bytes", "60000");
        insert("t", 0..2000);
        let mut stream = Running::start(&mut lab.stream("small", &["--kafka=compression.type=none"]));
        stream.until(|_| lab.ids("small").len() == 2000);
        assert_eq!(stream.stderr(), "");
        // This limit is lower than any that the start could see.
        lab.broker.create("small.small.late", "max.message.bytes", "20000");
        insert("late", 0..2000);
        stream.until(|_| lab.broker.read("small.small.late").concat().len() == 2000);
    }

    fn records_need_their_whole_key(lab: &Lab) {
        lab.create("parts", "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 2)");
        lab.decode(&lab.server.url(), "parts", &["--databases=parts", "--exclude-columns=b"])
            .fails(1, &["parts.t", "part of its key"]);
    }

    fn a_refused_record_is_never_passed_over(lab: &Lab) {
        lab.create("huge", "CREATE TABLE t (id INT PRIMARY KEY, b LONGTEXT)");
        lab.catch_up("huge", &[]).success();
        lab.server.execute("INSERT INTO huge.t VALUES (1, REPEAT('x', 3000000)); INSERT INTO huge.t VALUES (2, '')");
        lab.catch_up("huge", &["--kafka", "compression.type=none"]).fails(1, &["huge.huge.t", "max.message.bytes"]);
        assert_eq!(lab.ids("huge"), [] as [u64; 0]);
        lab.catch_up("huge", &[]).success();
        assert_eq!(lab.ids("huge"), [1, 2]);
    }

    fn awkward_names_get_topics_of_their_own(lab: &Lab) {
        let tables = ["a b", "a_b", "a.b", "订单", "客户"];
        lab.create("names", &tables.map(|name| format!("CREATE TABLE `{name}` AS SELECT 1 AS n")).join(";"));
        lab.catch_up("names", &[]).success();
        let contents = lab.broker.topics("names.names.").into_iter().map(|topic| lab.broker.read(&topic).concat());
        let found: Vec<_> = contents.map(|records| records[0]["value"]["source"]["table"].clone()).collect();
        assert_eq!(BTreeSet::from_iter(found.iter().map(|name| name.as_str().unwrap())), tables.into());
    }

    fn logs_in_over_tls_and_shows_no_property(lab: &Lab) {
        let (url, file) = (format!("kafka://127.0.0.1:{}", lab.broker.port() + 2), lab.folder.path().join("login"));
        let authority = lab.folder.path().join("ca.pem");
        let lines =
            "\u{feff}# A login\r\nsecurity.protocol=SASL_SSL\r\n\r\nsasl.mechanism = PLAIN\r\nsasl.username=cdc\r\n";
        std::fs::write(&file, format!("{lines}ssl.ca.location={}", authority.display())).unwrap();
        let run = |properties: &[&str]| {
            let mut command = command(["decode", SHOP, "--to", &url, "--topic-prefix", "secure"]);
            command.arg(format!("--kafka=@{}", file.display()));
            let run = Run::of(command.args(properties.iter().map(|property| format!("--kafka={property}"))));
            assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
            run
        };
        run(&[&format!("sasl.password={PASSWORD}")]).success();
        assert!(!lab.broker.read("secure.shop.orders").concat().is_empty());
        run(&["sasl.password=wrong-s3cret", "socket.connection.setup.timeout.ms=6000"])
            .fails(1, &["Authentication failed"]);
        run(&["sasl.pasword=s3cret"]).fails(1, &["no property `sasl.pasword`"]);
        run(&["security.protocol=s3cret"]).fails(1, &["`security.protocol` cannot have that value"]);
        run(&["sasl.mechanism=s3cret"]).fails(1, &["<sasl.mechanism>"]);
        run(&["sasl.password:s3cret"]).fails(2, &["not KEY=VALUE"]);
        run(&["transactional.id=s3cret"]).fails(1, &["--topic-prefix"]);
    }

    fn survives_kills_of_both_sides(lab: &Lab) {
        lab.create(
            "kills",
            "CREATE TABLE t (id INT PRIMARY KEY, n INT, pad TEXT); CREATE TABLE keyless (n INT);
             SET cte_max_recursion_depth = 5000; INSERT INTO keyless VALUES (0), (0);
             INSERT INTO t WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000) SELECT i, 0, '' FROM s",
        );
        let (topic, done) = ("kills.kills.t", AtomicBool::new(false));
        let start = || Running::start(&mut lab.stream("kills", &["--chunk-size", "40"]));
        let until_it_sends = |stream: &mut Running, count| {
            let goal = lab.broker.sent(topic) + count;
            stream.until(|_| lab.broker.sent(topic) > goal);
        };
        let write = || {
            let (mut connection, mut random) = (lab.server.connect(), fastrand::Rng::with_seed(2));
            while !done.load(Ordering::Relaxed) {
                let [id, other] = [(); 2].map(|()| random.u32(1..4000));
                let change = match random.u8(..4) {
                    0 => format!("DELETE FROM kills.t WHERE id = {id}"),
                    1 => format!("INSERT IGNORE INTO kills.t VALUES ({id}, 0, '')"),
                    2 => format!("UPDATE IGNORE kills.t SET id = {other} WHERE id = {id}"),
                    _ => format!("UPDATE kills.t SET n = n + 1 WHERE id BETWEEN {id} AND {id} + 3"),
                };
                connection.query_drop(change).unwrap();
                thread::sleep(Duration::from_millis(10));
            }
        };
        let kill = || {
            for count in [1, 300, 600, 900] {
                let mut stream = start();
                until_it_sends(&mut stream, count);
                stream.kill();
            }
            let mut stream = start();
            until_it_sends(&mut stream, 100);
            lab.broker.crash_and_restart();
            until_it_sends(&mut stream, 300);
            stream.kill();
        };
        thread::scope(|scope| {
            scope.spawn(write);
            let killed = scope.spawn(kill).join();
            done.store(true, Ordering::Relaxed);
            killed.unwrap();
        });
        lab.catch_up("kills", &[]).success();

        // This is too large to hold back. Records that a kill leaves uncommitted use up offsets, which is the proof
        // that it came in mid-transaction. One that came too late is tried again.
        let rows: i64 = lab.server.connect().query_first("SELECT COUNT(*) FROM kills.t").unwrap().unwrap();
        let is_sent_again = |letter| {
            let before = lab.broker.sent(topic);
            lab.server.execute(&format!("UPDATE kills.t SET pad = REPEAT('{letter}', 15000)"));
            let mut stream = start();
            until_it_sends(&mut stream, 50);
            stream.kill();
            lab.catch_up("kills", &[]).success();
            lab.broker.sent(topic) > before + rows + 40
        };
        assert!(('a'..='e').any(is_sent_again), "no kill came between the records and their commit");

        let partitions = lab.broker.read(topic);
        assert!(partitions.iter().all(|records| !records.is_empty()));
        let records = [partitions.concat(), lab.broker.read("kills.kills.keyless").concat()].concat();
        assert!(records.iter().any(|record| record["headers"]["__debezium.oldkey"].is_object()));
        let values = records.iter().map(|record| &record["value"]).filter(|value| **value != json!(null));
        check_strict_changelog(&String::from_iter(values.map(|value| format!("{value}\n"))), &lab.server, "kills")
            .unwrap();
    }

    #[test]
    fn outlasts_the_expiry_of_its_transactional_id() {
        let lab = Lab::start(&[
            "transactional.id.expiration.ms=1500",
            "transaction.remove.expired.transaction.cleanup.interval.ms=200",
        ]);
        lab.create("idle", "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0)");
        let (mut stream, mut count) = (Running::start(&mut lab.stream("idle", &[])), 1);
        loop {
            stream.until(|_| lab.broker.sent("idle.idle.t") > 0 && lab.ids("idle") == Vec::from_iter(0..count));
            if stream.stderr().contains("transactional id") {
                return;
            }
            assert!(count < 10, "it never expired: {}", stream.stderr());
            thread::sleep(Duration::from_secs(2 * count));
            lab.server.execute(&format!("INSERT INTO idle.t VALUES ({count})"));
            count += 1;
        }
    }

    #[test]
    fn delivers_exactly_once() {
        let lab = &Lab::start(&[]);
        decode_sends_what_records_prints(lab);
        a_decode_of_a_server_leaves_no_checkpoint(lab);
        thread::scope(|scope| {
            for scenario in [
                a_failed_decode_commits_nothing,
                a_second_process_shuts_out_the_first,
                a_checkpoint_may_be_larger_than_a_record,
                a_checkpoint_costs_what_changed,
                the_release_s_topic_resumes_whole,
                batches_fit_a_topic_s_limit,
                records_need_their_whole_key,
                a_refused_record_is_never_passed_over,
                awkward_names_get_topics_of_their_own,
                logs_in_over_tls_and_shows_no_property,
            ] {
                scope.spawn(move || scenario(lab));
            }
        });
        survives_kills_of_both_sides(lab);
    }
}
