//! Measures restante beside its peers, and beside the least that a durable log can do.

mod bodies;
mod child;
mod cluster;
mod compare;
mod contestants;
mod direct_io;
mod features;
mod pipeline;
mod scale;
mod server;
mod soak;
mod survey;
mod system;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Holds replicated queues against raft-engine and RabbitMQ, which must be installed.
    Cluster(cluster::Options),
    /// Kills, pauses and cuts off the nodes of a group under load, and checks that no promise is broken.
    Failovers(cluster::rounds::Options),
    /// Runs the contestants in turn on the same work, and prints their medians.
    Compare(compare::Options),
    /// Times every feature through every interface, and ranks the cases by their distance from the floor.
    Survey(survey::Options),
    /// Holds transactions, timers, duplicate detection and traces against their targets.
    Features(features::Options),
    /// Shows how the cost of a message grows with the backlog and with the number of queues.
    Scale(scale::Options),
    /// Holds `restante serve` against beanstalkd, which must be installed.
    Server(server::Options),
    /// Keeps up a steady load that leaves a few messages behind, and watches memory, disk and latency.
    Soak(soak::Options),
    /// A node of a group, which `cluster` and `failovers` start as a child process.
    #[command(hide = true)]
    Node(cluster::Node),
    /// One phase of a row of `features`, which that starts as a child process.
    #[command(hide = true)]
    FeaturesPhase(features::Phase),
    /// One phase of a run of `scale`, which that starts as a child process.
    #[command(hide = true)]
    ScalePhase(scale::Phase),
    /// One phase of a backlog run, which `compare` starts as a child process.
    #[command(hide = true)]
    BacklogPhase(compare::backlog::phases::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Cluster(options) => cluster::run(&options),
        Command::Failovers(options) => cluster::rounds::run(&options),
        Command::Node(node) => node.run(),
        Command::Compare(options) => compare::run(&options),
        Command::Survey(options) => survey::run(&options),
        Command::Features(options) => features::run(&options),
        Command::Scale(options) => scale::run(&options),
        Command::Server(options) => server::run(&options),
        Command::Soak(options) => soak::run(&options),
        Command::FeaturesPhase(phase) => phase.run(),
        Command::ScalePhase(phase) => phase.run(),
        Command::BacklogPhase(options) => compare::backlog::phases::run(&options),
    }
}
