//! The server's configuration: queues, triggers, and the metrics that they show up in.

use std::fs;

use crate::serving::Serving;
use crate::support::Folder;

const CONFIG: &str = r#"
# Réglages
[store]
cache-bytes = "8MiB"

[queues.jobs]
max-deliveries = 2
backoff = "1ms"
journal = true

[queues."café \"a\\b\"\n"]
max_messages = 5

[triggers.work]
queue = "jobs"
mode = "retrieve"
run = ["sh", "work.sh", "déjà $HOME"]
timeout = "2s"
"#;

const WORK: &str = r#"
body=$(cat)
case $body in
  fail) exit 3 ;;
  hang) [ "$RESTANTE_DELIVERY_COUNT" = 2 ] && exit 4; (sleep 3; touch survivor) & wait ;;
  *) printf '%s\n' "$1" "$body" "$RESTANTE_TRIGGER $RESTANTE_QUEUE $RESTANTE_ID ${RESTANTE_LABEL-none}" \
       "$RESTANTE_PROPERTY_who" "$RESTANTE_PROPERTIES" > "done-$RESTANTE_ID" ;;
esac
"#;

fn with_config(config: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::empty();
    fs::write(folder.path().join("restante.toml"), config).unwrap();
    fs::write(folder.path().join("work.sh"), WORK).unwrap();
    folder
}

#[test]
fn a_trigger_runs_its_program_and_the_metrics_agree_with_the_statistics() {
    let folder = with_config(CONFIG);
    folder.run("create store jobs").text();
    let message =
        r#"{"body":"$(touch hacked)","properties":{"who":"`touch hacked`; é","a b":1,"nul":"\u0000"}}"#;
    folder.feed("send store jobs --jsonl", message).text();
    let mut command = folder.command("serve store -p 0 --config restante.toml --metrics 0");
    command.env("RESTANTE_LABEL", "inherited");
    let serving = Serving::of(command);
    let mut client = serving.connect();
    client.ask("use jobs");
    assert_eq!([client.put("fail"), client.put("hang")], ["INSERTED 2", "INSERTED 3"]);
    client.await_line("stats-tube jobs", "current-jobs-buried: 2");
    let properties = r#"{"a b":1,"nul":"\u0000","who":"`touch hacked`; é"}"#;
    let expected =
        format!("déjà $HOME\n$(touch hacked)\nwork jobs 1 none\n`touch hacked`; é\n{properties}\n");
    assert_eq!(fs::read_to_string(folder.path().join("done-1")).unwrap(), expected);

    let (metrics, stats) = (serving.get("/metrics"), folder.run("stats store --json").remarks("in use"));
    let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
    let mut compared = 0;
    for (name, figures) in stats["queues"].as_object().unwrap() {
        let queue =
            format!("{{queue=\"{}\"", if name.starts_with('c') { r#"café \"a\\b\"\n"# } else { name });
        for line in metrics.lines().filter(|line| !line.contains("oldest_age")) {
            let Some((family, rest)) = line.split_once(&queue) else { continue };
            let key = rest
                .split('"')
                .nth(1)
                .unwrap_or(family.trim_start_matches("restante_queue_").trim_end_matches("_total"));
            assert_eq!(rest.rsplit(' ').next().unwrap(), figures[key].to_string(), "{line}");
            compared += 1;
        }
    }
    assert_eq!(compared, 5 * 23, "{metrics}");
    let value =
        |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap();
    assert_eq!(
        [value(r#"restante_queue_failed_deliveries_total{queue="jobs"}"#), value("restante_connections")],
        ["4", "1"]
    );
    assert!(
        value(r#"restante_flush_seconds_bucket{le="+Inf"}"#) == value("restante_flush_group_size_count")
            && value("restante_flush_seconds_count") != "0"
    );
    assert!(serving.get("/").starts_with("HTTP/1.1 404"));

    // It returns only when nothing has the server's standard error any more.
    let said = serving.stop();
    assert!(said.contains("failed on message 2: its program ended with exit status: 3"), "{said}");
    assert!(said.contains("failed on message 3: its program was killed, since it had run for 2s"), "{said}");
    assert!(!folder.path().join("survivor").exists() && !folder.path().join("hacked").exists());
    assert_eq!(folder.bodies("jobs/$journal"), "$(touch hacked)\n");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let options = |config: String| {
        let folder = with_config(config);
        Serving::start(&folder, "store --config restante.toml").stop();
        let queues = folder.run("stats store --json").objects()[0]["queues"].take();
        Vec::from_iter(
            queues.as_object().unwrap().iter().map(|(name, queue)| (name.clone(), queue["options"].clone())),
        )
    };
    let clean = options(CONFIG.to_owned());
    assert!(
        clean[0].0 == "café \"a\\b\"\n"
            && clean[0].1["max_messages"] == 5
            && clean[0].1["max_deliveries"].is_null()
    );
    assert!(clean[2].1["max_deliveries"] == 2 && clean[2].1["order_by_id"] == true);
    assert_eq!(options(format!("\u{feff}{}", CONFIG.trim().replace('\n', " \r\n\r\n"))), clean);
}

#[test]
fn a_queue_with_a_retrieve_trigger_gives_up_on_a_message_by_default() {
    let folder = with_config(
        "[triggers.a]\nqueue = 'jobs'\nmode = 'retrieve'\nrun = ['false']\n[triggers.b]\nqueue = 'mail/$deadletter'\nmode = 'peek'\nrun = ['true']",
    );
    Serving::start(&folder, "store --config restante.toml").stop();
    let options = folder.stats("jobs")["options"].take();
    assert!(options["max_deliveries"] == 10 && options["backoff"] == "1s", "{options}");
    assert_eq!(folder.stats("mail")["options"]["backoff"], "0s");
}

#[test]
fn what_is_wrong_in_a_file_is_named_with_its_line() {
    let trigger = "[triggers.t]\nqueue = 'q'\nmode = 'peek'\n";
    for (config, cause) in [
        ("\r\n[queues.q]\r\nlock = '5 parsecs'".to_owned(), "line 3: `lock` is wrong: expected a duration"),
        (
            "[queues.q]\njournal = true\nmax-delivries = 3".to_owned(),
            "line 3: `max-delivries` is no option; did you mean `max-deliveries`?",
        ),
        ("[queues.q]\njournal = 'yes'".to_owned(), "line 2: `journal` takes true or false"),
        (
            "[queues.q]\nwhen_full = 'drop'".to_owned(),
            "line 2: `when-full` takes one of refuse, discard-oldest",
        ),
        ("[queues.q]\nmax-backoff = '1m'".to_owned(), "line 2: `backoff` is missing"),
        ("\n[queues.q]\nmax-deliveries = 0".to_owned(), "line 2: max deliveries must be at least 1"),
        ("[queues.my.tube]".to_owned(), "line 1: `tube` is no option; put a name with a dot in quotes"),
        ("[queues.q]\nlock = 5s".to_owned(), "line 2: "),
        ("\n[queue.q]".to_owned(), "line 2: unknown field `queue`"),
        (format!("{trigger}run = ['true --now']"), "line 4: there is no program \"true --now\""),
        (format!("{trigger}run = 'true'"), "line 4: invalid type"),
        (format!("{trigger}run = ['true']\nfilter = 'a ='"), "line 5: the filter is wrong"),
        (trigger.to_owned(), "line 1: missing field `run`"),
    ] {
        with_config(config)
            .run("serve store -p 0 --config restante.toml")
            .fails_with(&format!("restante.toml, {cause}"));
    }
    for (bytes, line) in [(&b"\n# caf\xe9"[..], 2), (b"\xff\xfe#\0", 1)] {
        with_config(bytes)
            .run("serve store -p 0 --config restante.toml")
            .fails_with(&format!("line {line}: this is not UTF-8"));
    }
}
