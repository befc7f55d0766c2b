//! Measures restante beside its peers, and beside the least that a durable log can do.

mod alternation;
mod bodies;
mod child;
mod cluster;
mod compare;
mod contestants;
mod direct_io;
mod features;
mod flags;
mod pipeline;
mod scale;
mod server;
mod soak;
mod survey;
mod system;

use anyhow::{Context, Result};
use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Runs the contestants in turn on the same work, and prints their medians.
    Compare(compare::Options),
    /// Reads the lines of `compare --json`, and prints a chart of their throughput as SVG.
    Chart,
    /// Times every feature through every interface, and ranks the cases by their distance from the floor.
    Survey(survey::Options),
    /// Holds each feature that has a target of its own against that, and an idle store too.
    Features(features::Options),
    /// Shows how the cost of a message grows with the backlog and with the number of queues.
    Scale(scale::Options),
    /// Keeps up a steady load that leaves a few messages behind, and watches memory, disk and latency.
    Soak(soak::Options),
    /// Holds `restante serve` against beanstalkd, which must be installed.
    Server(server::Options),
    /// Holds replicated queues against raft-engine and RabbitMQ, which must be installed.
    Cluster(cluster::Options),
    /// Kills, pauses and cuts off the nodes of a group under load, and checks that no promise is broken.
    Failovers(cluster::failovers::Options),
    /// A node of a group, which other commands start as a child process.
    #[command(hide = true)]
    Node(cluster::Node),
    /// A job that another command starts as a child process.
    #[command(hide = true)]
    Child(child::Order),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare(options) => compare::run(&options),
        Command::Chart => compare::chart::run(),
        Command::Survey(options) => survey::run(&options),
        Command::Features(options) => features::run(&options),
        Command::Scale(options) => scale::run(&options),
        Command::Soak(options) => soak::run(&options),
        Command::Server(options) => server::run(&options),
        Command::Cluster(options) => cluster::run(&options),
        Command::Failovers(options) => cluster::failovers::run(&options),
        Command::Node(node) => node.run(),
        Command::Child(order) => (order.perform::<compare::BacklogJob>())
            .or_else(|| order.perform::<features::DuplicatesJob>())
            .or_else(|| order.perform::<features::MemoryJob>())
            .or_else(|| order.perform::<features::ScheduledJob>())
            .or_else(|| order.perform::<scale::ScaleJob>())
            .context("there is no such job")?,
    }
}
