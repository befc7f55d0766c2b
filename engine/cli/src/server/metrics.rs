//! The store's figures in Prometheus's text format, and the HTTP server for them.

use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use restante::{Histogram, QueueStats, Store, StoreStats};
use restante_beanstalk::Server;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const SCRAPES_MAX: usize = 16;
const SCRAPE_TIME_MAX: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, store: Store, server: Server) {
    let mut scrapes = JoinSet::new();
    loop {
        if scrapes.len() == SCRAPES_MAX {
            scrapes.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (store, server) = (store.clone(), server.clone());
        scrapes.spawn(async move {
            let service = service_fn(|request| answer(request, &store, &server));
            let scrape = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .serve_connection(TokioIo::new(stream), service);
            // What goes wrong with it is the scraper's to report.
            let _ = tokio::time::timeout(SCRAPE_TIME_MAX, scrape).await;
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    store: &Store,
    server: &Server,
) -> Result<Response<String>, Infallible> {
    let (status, text) = match request.uri().path() {
        "/metrics" => match store.stats().await {
            Ok(stats) => {
                (StatusCode::OK, tokio::task::block_in_place(|| render(&stats, server.connections())))
            }
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".to_owned()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    Ok(response)
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// A name that ends in `_total` is that of a counter.
    fn family<V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, V)>) {
        self.heading(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
        samples.into_iter().for_each(|(labels, value)| self.sample(name, &labels, value));
    }

    fn one(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, help, [(String::new(), value)]);
    }

    fn histogram(&mut self, name: &str, help: &str, values: &Histogram, per_unit: f64) {
        self.heading(name, help, "histogram");
        let mut so_far = 0;
        for (bound, count) in values.buckets() {
            let bound =
                if bound == u64::MAX { "+Inf".to_owned() } else { (bound as f64 / per_unit).to_string() };
            so_far += count;
            self.sample(&format!("{name}_bucket"), &label("le", &bound), so_far);
        }
        self.sample(&format!("{name}_sum"), "", values.sum() as f64 / per_unit);
        self.sample(&format!("{name}_count"), "", so_far);
    }

    fn heading(&mut self, name: &str, help: &str, kind: &str) {
        let _ = writeln!(self.0, "# HELP restante_{name} {help}\n# TYPE restante_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let _ = writeln!(self.0, "restante_{name}{open}{labels}{close} {value}");
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn render(stats: &StoreStats, connections: u64) -> String {
    let mut page = Page::default();
    let queues = Vec::from_iter(stats.queues.iter().map(|queue| (label("queue", &queue.name), queue)));
    let each = |figure: fn(&QueueStats) -> u64| {
        queues.iter().map(move |(name, queue)| (name.clone(), figure(queue)))
    };
    let held = queues.iter().flat_map(|(name, queue)| {
        queue.held.counts().map(move |(state, count)| (format!("{name},{}", label("state", state)), count))
    });
    let left = queues.iter().flat_map(|(name, queue)| {
        queue.left.counts().map(move |(reason, count)| (format!("{name},{}", label("reason", reason)), count))
    });
    let ages =
        queues.iter().map(|(name, queue)| (name.clone(), queue.oldest_age.unwrap_or_default().as_secs_f64()));
    page.family("queue_messages", "Messages that the queue holds.", held);
    page.family("queue_bytes", "Their size.", each(|queue| queue.bytes));
    page.family("queue_oldest_age_seconds", "How long ago the oldest of them was sent.", ages);
    page.family("queue_entered_total", "Messages that have entered the queue.", each(|queue| queue.entered));
    page.family("queue_left_total", "Messages that have left it.", left);
    page.family("queue_refused_total", "Messages that it has refused.", each(|queue| queue.refused));
    page.family(
        "queue_duplicates_total",
        "Messages that it took for duplicates.",
        each(|queue| queue.duplicates),
    );
    page.family(
        "queue_failed_deliveries_total",
        "Deliveries that have failed.",
        each(|queue| queue.failed_deliveries),
    );

    let parts = stats.disk.counts().map(|(part, bytes)| (label("part", part), bytes));
    page.family("disk_bytes", "The space that the store takes.", parts);
    page.one("garbage_bytes", "The part of that which compaction has yet to free.", stats.garbage_bytes);
    page.one("state_bytes", "The memory that the queues take.", stats.state_bytes);
    page.histogram("flush_seconds", "How long durable writes took.", &stats.flushes.latency_micros, 1e6);
    page.histogram("flush_group_size", "How many calls shared each.", &stats.flushes.group_size, 1.0);
    page.one("flushed_bytes_total", "What they wrote.", stats.flushes.bytes);
    page.one("expired_locks_total", "Locks that have run out.", stats.expired_locks);
    page.one(
        "background_error",
        "1 while the last work in the background has failed.",
        stats.background_error.is_some().into(),
    );
    page.one("connections", "Clients that are connected.", connections);
    page.0
}
