//! `restante serve`: starting, stopping, and what an operator sees meanwhile.

use std::io::BufReader;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use rustix::process::Signal;

use crate::serving::{Client, Serving};
use crate::support::Folder;

#[test]
fn what_was_confirmed_survives_a_kill_and_a_trace_names_the_client_meanwhile() {
    let folder = Folder::empty();
    let serving = Serving::start(&folder, "store");
    assert!(serving.word_after("listening on ").starts_with("127.0.0.1:"));
    let mut client = serving.connect();
    assert_eq!(
        [client.put("a"), client.put("b"), client.ask("reserve")],
        ["INSERTED 1", "INSERTED 2", "RESERVED 1 1\r\na"]
    );
    assert_eq!(client.ask("delete 1"), "DELETED");
    let (story, address) =
        (folder.run("trace store 1").remarks("in use"), client.0.get_ref().local_addr().unwrap());
    assert!(
        story.contains(&format!("sent to default by {address}"))
            && story.contains(&format!("delivered to {address}")),
        "{story}"
    );
    drop(serving);

    let serving = Serving::start(&folder, "-b store -f0 -s 1048576");
    assert_eq!(["peek 1", "peek 2"].map(|peek| serving.connect().ask(peek)), ["NOT_FOUND", "FOUND 2 1\r\nb"]);
    assert_eq!(serving.stop().lines().count(), 1);
}

#[test]
fn one_signal_drains_and_another_stops_it_with_no_delivery_failed() {
    let folder = Folder::empty();
    let serving = Serving::start(&folder, "store -z 3 -V");
    let mut client = serving.connect();
    assert_eq!([client.put("abcd"), client.put("abc")], ["JOB_TOO_BIG", "INSERTED 1"]);
    serving.signal(Signal::USR1);
    client.await_line("stats", "draining: true");
    assert_eq!([client.put("b"), client.ask("reserve")], ["DRAINING", "RESERVED 1 3\r\nabc"]);
    let said = serving.stop();
    assert!(said.contains("opened the store") && said.contains("closed the store"), "{said}");
    let stats = folder.stats("default");
    assert!(stats["ready"] == 1 && stats["failed_deliveries"] == 0, "{stats}");
}

#[test]
fn a_store_is_thrown_away_only_when_that_is_asked_for() {
    let folder = Folder::empty();
    folder.run("serve -p 0").fails_with("<DIR|--temporary|-b <DIR>>");
    folder.run("serve store --temporary").fails_with("cannot be used with");
    std::fs::write(folder.path().join("binlog.1"), "").unwrap();
    folder.run("serve -b . -p 0").fails_with("beanstalkd's own files");
    let serving = Serving::start(&folder, "--temporary");
    let directory = serving.word_after("the store in ").to_owned();
    assert!(serving.connect().put("a") == "INSERTED 1" && std::fs::exists(&directory).unwrap());
    serving.stop();
    assert!(!std::fs::exists(directory).unwrap());
}

#[test]
fn a_socket_file_is_replaced_only_if_its_server_is_dead() {
    let (folder, arguments) = (Folder::empty(), "store -l unix:jobs.sock");
    let socket = folder.path().join("jobs.sock");
    drop(Serving::start(&folder, arguments));
    let serving = Serving::start(&folder, arguments);
    folder.run("serve other -l unix:jobs.sock").fails_with("cannot listen on unix:jobs.sock");
    assert_eq!(
        Client(BufReader::new(UnixStream::connect(&socket).unwrap())).put("a").split(' ').next(),
        Some("INSERTED")
    );
    serving.stop();
    assert!(!socket.exists());
    std::fs::write(&socket, "precious").unwrap();
    folder.run(&format!("serve {arguments}")).fails_with("cannot listen");
    assert_eq!(std::fs::read(socket).unwrap(), b"precious");
}

#[test]
fn a_socket_from_the_service_manager_is_used() {
    let folder = Folder::empty();
    let socket = folder.path().join("passed.sock");
    let mut command = folder.shell("LISTEN_FDS=1 LISTEN_PID=$$ exec restante serve store 3<&0 </dev/null");
    command.stdin(std::os::fd::OwnedFd::from(UnixListener::bind(&socket).unwrap())).stderr(Stdio::piped());
    let serving = Serving::of(command);
    assert_eq!(Client(BufReader::new(UnixStream::connect(&socket).unwrap())).put("a"), "INSERTED 1");
    serving.stop();
}

#[test]
fn connections_leave_the_store_some_descriptors() {
    let folder = Folder::empty();
    let mut command = folder.shell("ulimit -n 100; exec restante serve store -p 0");
    command.stderr(Stdio::piped());
    let serving = Serving::of(command);
    let mut clients = Vec::from_iter((0..50).map(|_| serving.connect()));
    let mut refusal = String::new();
    std::io::BufRead::read_line(&mut serving.connect().0, &mut refusal).unwrap();
    assert_eq!((refusal.as_str(), clients[49].put("a").as_str()), ("OUT_OF_MEMORY\r\n", "INSERTED 1"));
}

#[test]
fn top_shows_rates_of_a_store_in_use_and_changes_nothing() {
    let folder = Folder::with_queue("");
    folder.run("send store q a").text();
    let serving = Serving::start(&folder, "store");
    let (mut top, mut client) = (folder.start("top store -n 2 -i 300ms"), serving.connect());
    while top.try_wait().unwrap().is_none() {
        client.put("b");
    }
    let shown = crate::support::Outcome::of(top).text();
    let rows = Vec::from_iter(shown.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    let [.., heading, busy, quiet] = &rows[..] else { panic!("{shown}") };
    assert!(shown.contains(", in use: store") && heading[4] == "IN/S", "{shown}");
    assert!(busy[0] == "default" && busy[4].parse::<f64>().unwrap() > 0.0 && busy[5] == "0", "{shown}");
    assert_eq!(quiet[..7], ["q", "1", "0", "0", "0", "0", "0"]);
    folder.run("top elsewhere").fails_with("there is no store");
}
