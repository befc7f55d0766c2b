//! What the protocol promises. Each of these is also held against beanstalkd itself.

use std::net::Shutdown;
use std::path::Path;

use crate::support::{Client, JOB_BYTES_MAX, Ours};

macro_rules! conversations {
    ($(fn $name:ident($socket:ident) $body:block)*) => {
        pub const ALL: &[fn(&Path)] = &[$(|$socket| $body),*];
        $(#[test]
        fn $name() {
            let (ours, conversation): (_, fn(&Path)) = (Ours::start(), |$socket| $body);
            conversation(&ours.socket);
        })*
    };
}

conversations! {
    fn jobs_go_by_priority_and_then_by_id_across_tubes(socket) {
        Client::connect(socket).expect(&[
            ("put 5 0 60 1\r\na", "INSERTED 1"),
            ("use other", "USING other"),
            ("put 4294967295 0 60 0\r\n", "INSERTED 2"),
            ("put 0 0 60 4\r\nc\r\nc", "INSERTED 3"),
            ("put 5 0 60 1\r\nd", "INSERTED 4"),
            ("watch other", "WATCHING 2"),
            ("reserve", "RESERVED 3 4\r\nc\r\nc"),
            ("reserve", "RESERVED 1 1\r\na"),
            ("release 1 5 0", "RELEASED"),
            ("reserve", "RESERVED 1 1\r\na"),
            ("reserve", "RESERVED 4 1\r\nd"),
            ("reserve", "RESERVED 2 0\r\n"),
            ("reserve-with-timeout 0", "TIMED_OUT"),
            ("delete 3", "DELETED"),
            ("delete 3", "NOT_FOUND"),
        ]);
    }

    fn a_kick_takes_buried_jobs_first_and_a_job_counts_what_happened_to_it(socket) {
        let mut client = Client::connect(socket);
        client.expect(&[
            ("put 1 500 60 1\r\na", "INSERTED 1"),
            ("put 1 0 70 1\r\nb", "INSERTED 2"),
            ("reserve", "RESERVED 2 1\r\nb"),
            ("release 2 2 300", "RELEASED"),
            ("peek-delayed", "FOUND 2 1\r\nb"),
            ("kick 1", "KICKED 1"),
            ("reserve", "RESERVED 2 1\r\nb"),
            ("bury 2 9", "BURIED"),
            ("peek-buried", "FOUND 2 1\r\nb"),
            ("kick 5", "KICKED 1"),
            ("kick-job 2", "NOT_FOUND"),
            ("kick-job 1", "KICKED"),
        ]);
        let keys = "state pri delay ttr reserves timeouts releases buries kicks";
        assert_eq!(client.figures("stats-job 1", keys), "ready 1 500 60 0 0 0 0 1");
        assert_eq!(client.figures("stats-job 2", keys), "ready 9 300 70 2 0 1 1 2");
    }

    fn a_reserved_job_is_its_workers_alone_and_comes_back_when_that_hangs_up(socket) {
        let (mut worker, mut other) = (Client::connect(socket), Client::connect(socket));
        worker.expect(&[("put 1 900 60 1\r\na", "INSERTED 1"), ("reserve-job 1", "RESERVED 1 1\r\na"), ("reserve-job 1", "NOT_FOUND")]);
        for command in ["delete 1", "release 1 0 0", "bury 1 0", "touch 1", "kick-job 1", "reserve-job 1"] {
            other.expect(&[(command, "NOT_FOUND")]);
        }
        other.send("reserve");
        drop(worker);
        assert_eq!(other.reply(), "RESERVED 1 1\r\na");
    }

    fn a_waiting_worker_hears_of_a_deadline_and_then_the_job_times_out(socket) {
        let (mut worker, mut other) = (Client::connect(socket), Client::connect(socket));
        worker.expect(&[("put 1 0 3 1\r\na", "INSERTED 1"), ("reserve", "RESERVED 1 1\r\na"), ("reserve", "DEADLINE_SOON")]);
        other.expect(&[("reserve", "RESERVED 1 1\r\na")]);
        worker.expect(&[("delete 1", "NOT_FOUND"), ("reserve-with-timeout 0", "TIMED_OUT")]);
        assert_eq!(other.figures("stats-job 1", "reserves timeouts"), "2 1");
        assert_eq!(other.figures("stats", "job-timeouts"), "1");
    }

    fn a_touch_starts_the_time_to_run_again(socket) {
        let mut worker = Client::connect(socket);
        worker.expect(&[("put 1 0 600 1\r\na", "INSERTED 1"), ("reserve", "RESERVED 1 1\r\na"), ("reserve-with-timeout 2", "TIMED_OUT")]);
        let time_left = |worker: &mut Client| worker.figures("stats-job 1", "time-left").parse::<u32>().unwrap();
        let before = time_left(&mut worker);
        worker.expect(&[("touch 1", "TOUCHED")]);
        assert!(before < 599 && time_left(&mut worker) > before);
    }

    fn a_delay_and_a_pause_end_by_themselves(socket) {
        let mut client = Client::connect(socket);
        client.expect(&[
            ("put 1 1 60 1\r\na", "INSERTED 1"),
            ("reserve", "RESERVED 1 1\r\na"),
            ("pause-tube default 600", "PAUSED"),
            ("put 1 0 60 1\r\nb", "INSERTED 2"),
            ("reserve-with-timeout 0", "TIMED_OUT"),
        ]);
        assert_eq!(client.figures("stats-tube default", "pause cmd-pause-tube"), "600 1");
        client.expect(&[("pause-tube default 1", "PAUSED"), ("reserve", "RESERVED 2 1\r\nb"), ("pause-tube none 1", "NOT_FOUND")]);
    }

    fn a_client_that_has_closed_its_side_gets_what_is_there_and_does_not_wait(socket) {
        let mut client = Client::connect(socket);
        client.send("put 1 0 60 1\r\na\r\nreserve\r\nreserve");
        client.0.get_ref().shutdown(Shutdown::Write).unwrap();
        assert_eq!([(); 4].map(|()| client.reply()), ["INSERTED 1", "RESERVED 1 1\r\na", "TIMED_OUT", ""]);
    }

    fn a_tube_lasts_while_it_has_a_job_or_a_client(socket) {
        let (mut client, mut other) = (Client::connect(socket), Client::connect(socket));
        client.expect(&[("use a", "USING a"), ("put 1 0 60 1\r\na", "INSERTED 1"), ("use b", "USING b"), ("watch c", "WATCHING 2")]);
        assert_eq!(other.tubes(), "a b c default");
        client.expect(&[("ignore default", "WATCHING 1"), ("ignore c", "NOT_IGNORED"), ("delete 1", "DELETED")]);
        assert_eq!(other.tubes(), "b c default");
        client.expect(&[("quit", "")]);
        other.await_figures("stats", "current-tubes current-connections", "1 1");
        other.expect(&[("stats-tube b", "NOT_FOUND")]);
    }

    fn verdicts_sent_together_have_the_answers_that_they_would_have_one_by_one(socket) {
        let mut client = Client::connect(socket);
        for (id, time_to_run) in [(1, 60), (2, 60), (3, 60), (4, 60), (5, 1), (6, 1)] {
            assert_eq!(client.ask(&format!("put 1 0 {time_to_run} 1\r\na")), format!("INSERTED {id}"));
            assert_eq!(client.ask(&format!("reserve-job {id}")), format!("RESERVED {id} 1\r\na"));
        }
        client.await_figures("stats", "job-timeouts", "2");
        let conversation = [
            ("delete 1", "DELETED"),
            ("delete 5", "DELETED"),
            ("bury 6 1", "NOT_FOUND"),
            ("release 2 0 0", "RELEASED"),
            ("bury 2 1", "NOT_FOUND"),
            ("bury 3 1", "BURIED"),
            ("delete 3", "DELETED"),
            ("put 1 0 60 1\r\nb", "INSERTED 7"),
            ("delete 4", "DELETED"),
            ("delete 1", "NOT_FOUND"),
            ("reserve", "RESERVED 2 1\r\na"),
            ("delete 2", "DELETED"),
            ("pot", "UNKNOWN_COMMAND"),
        ];
        client.send(&conversation.map(|(command, _)| command).join("\r\n"));
        assert_eq!(conversation.map(|_| client.reply()), conversation.map(|(_, reply)| reply));
        assert_eq!(client.figures("stats", "current-jobs-ready current-jobs-reserved current-jobs-buried"), "2 0 0");
    }

    fn reserves_sent_together_have_the_answers_that_they_would_have_one_by_one(socket) {
        let (mut client, mut other) = (Client::connect(socket), Client::connect(socket));
        for (id, (priority, delay)) in (1..).zip([(2, 0), (1, 0), (1, 600), (1, 600), (3, 0), (1, 600)]) {
            assert_eq!(client.ask(&format!("put {priority} {delay} 60 1\r\n{id}")), format!("INSERTED {id}"));
        }
        other.expect(&[("reserve-job 4", "RESERVED 4 1\r\n4")]);
        let conversation = [
            ("reserve-job 3", "RESERVED 3 1\r\n3"),
            ("reserve-job 4", "NOT_FOUND"),
            ("reserve-job 9", "NOT_FOUND"),
            ("reserve-job 5", "RESERVED 5 1\r\n5"),
            ("reserve-job 3", "NOT_FOUND"),
            ("reserve", "RESERVED 2 1\r\n2"),
            ("reserve-with-timeout 0", "RESERVED 1 1\r\n1"),
            ("reserve-with-timeout 0", "TIMED_OUT"),
            ("release 1 1 0", "RELEASED"),
            ("reserve", "RESERVED 1 1\r\n1"),
        ];
        client.send(&format!("{}\r\nreserve\r\ndelete 6", conversation.map(|(command, _)| command).join("\r\n")));
        assert_eq!(conversation.map(|_| client.reply()), conversation.map(|(_, reply)| reply));
        other.expect(&[("kick-job 6", "KICKED")]);
        assert_eq!([client.reply(), client.reply()], ["RESERVED 6 1\r\n6", "DELETED"]);
    }

    fn commands_sent_together_are_answered_in_order_and_a_bad_one_harms_no_other(socket) {
        let (mut client, largest) = (Client::connect(socket), "x".repeat(JOB_BYTES_MAX as usize));
        let conversation = [
            (format!("put 1 0 60 {JOB_BYTES_MAX}\r\n{largest}"), "INSERTED 1".to_owned()),
            (format!("put 1 0 60 {}\r\n{largest}y", JOB_BYTES_MAX + 1), "JOB_TOO_BIG".to_owned()),
            ("put 1 0 60 1\r\na".to_owned(), "INSERTED 2".to_owned()),
            (format!("use {}", "a".repeat(201)), "BAD_FORMAT".to_owned()),
            ("z".repeat(5000), "BAD_FORMAT".to_owned()),
            ("put 1 0 60 1\r\nb".to_owned(), "INSERTED 3".to_owned()),
            ("pause-tube -a 1".to_owned(), "BAD_FORMAT".to_owned()),
            ("pot".to_owned(), "UNKNOWN_COMMAND".to_owned()),
            ("put 1 0 60 2\r\nabcdpeek 3".to_owned(), "EXPECTED_CRLF".to_owned()),
        ];
        client.send(&Vec::from_iter(conversation.iter().map(|(command, _)| command.as_str())).join("\r\n"));
        conversation.iter().for_each(|(_, reply)| assert_eq!(client.reply(), *reply));
        assert_eq!(client.reply(), "FOUND 3 1\r\nb");
        assert!(client.ask("peek 1") == format!("FOUND 1 {JOB_BYTES_MAX}\r\n{largest}"));
    }
}
