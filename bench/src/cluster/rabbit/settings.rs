//! How the nodes are tuned. Nothing here touches durability: the Raft log is synced as by default.

/// Flags of the Erlang VM, after RabbitMQ's own. Three VMs share the cores, so none may spin waiting for
/// work. The schedulers keep their defaults: neither fewer nor unbound ones make a cycle cheaper under load.
pub const ERLANG_FLAGS: &str = "+sbwt none +sbwtdcpu none +sbwtdio none";

/// The node's configuration file. `members` are the nodes to cluster with, as comma-separated atoms.
pub fn configuration(amqp_port: u16, members: &str) -> String {
    format!(
        r#"[
  {{rabbit, [
    {{tcp_listeners, [{{"127.0.0.1", {amqp_port}}}]}},
    {{cluster_nodes, {{[{members}], disc}}}},
    %% Every client is dropped without a goodbye, which is worth no warning.
    {{log, [{{categories, [{{connection, [{{level, error}}]}}]}}]}}
  ]}},
  %% A pause must not look like the failure of the leader.
  {{aten, [{{poll_interval, 3600000}}]}}
].
"#
    )
}
