//! Two stores in two processes, joined over TCP on the loopback address. A shop sends to a depot, and
//! ends with the trace of an order that was received there, and of one that was refused.
//!
//! Run it with `cargo run --example two_machines`.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use restante::{Envelope, Message, QueueOptions, Receipt, Store, TransferOptions};

type Outcome<T> = Result<T, Box<dyn Error>>;

const BATCH: usize = 100;
const FRAME_BYTES_MAX: u32 = 1 << 20;

fn main() -> Outcome<()> {
    match std::env::args_os().nth(1) {
        Some(path) => depot(Path::new(&path)),
        None => shop(),
    }
}

fn shop() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path().join("shop"))?;

    // Sending needs no connection: the messages wait in the outgoing queue.
    let outgoing = store.acting_as("checkout").outgoing("depot").wait()?;
    let orders = outgoing.to("orders")?;
    orders.send(Message::new("a catalogue")).wait()?;
    let misspelt = outgoing.to("odrers")?.send(Message::new("a lamp")).wait()?;
    let mut transaction = store.transaction();
    transaction.send(&orders, Message::new("a piano"));
    transaction.send(&orders, Message::new("its stool"));
    let piano = transaction.commit().wait()?[0].id;

    let mut depot = Command::new(std::env::current_exe()?)
        .arg(folder.path().join("depot"))
        .stdout(Stdio::piped())
        .spawn()?;
    let mut port = String::new();
    BufReader::new(depot.stdout.take().ok_or("the depot has no output")?).read_line(&mut port)?;
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port.trim().parse()?))?;
    connection.write_all(&store.uuid())?;

    let mut thanks = Vec::new();
    while outgoing.queue().stats().wait()?.held.total() > 0 || !thanks.is_empty() {
        let envelopes = outgoing.take(BATCH, Duration::from_millis(10)).wait()?;
        write_batch(&mut connection, thanks.iter().chain(&envelopes).map(Envelope::to_bytes))?;
        let receipts = read_batch(&mut connection, Receipt::from_bytes)?.ok_or("the depot has hung up")?;
        for receipt in &receipts {
            println!("shop: the receipt for message {} says {:?}", receipt.id(), receipt.verdict());
        }
        thanks = store.acknowledge(receipts).wait()?;
    }
    drop(connection);
    if !depot.wait()?.success() {
        return Err("the depot has failed".into());
    }

    println!("\n{}\n{}", store.trace(piano).wait()?, store.trace(misspelt.id).wait()?);
    Ok(store.close()?)
}

/// The child: prints its port, and answers each batch of envelopes with a batch of receipts.
fn depot(path: &Path) -> Outcome<()> {
    let store = Store::open(path)?;
    store.set_transfer_options(TransferOptions::new().names(["depot"])).wait()?;
    let packer = store.create_queue("orders", QueueOptions::new()).wait()?.receiver("packer");

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    let (mut connection, _) = listener.accept()?;
    let mut sender = [0; 16];
    connection.read_exact(&mut sender)?;
    let incoming = store.incoming(sender).wait()?;

    while let Some(envelopes) = read_batch(&mut connection, Envelope::from_bytes)? {
        let mut receipts = store.accept(envelopes).wait()?;
        while let Some(delivery) = packer.receive(Duration::ZERO).wait()? {
            eprintln!("depot: packed {}", String::from_utf8_lossy(delivery.body()));
            delivery.complete().wait()?;
        }
        // These say that transactional messages have been received.
        receipts.extend(incoming.take(BATCH, Duration::ZERO).wait()?);
        write_batch(&mut connection, receipts.iter().map(Receipt::to_bytes))?;
    }
    Ok(store.close()?)
}

/// Each frame follows its length, and an empty one ends the batch.
fn write_batch(connection: &mut TcpStream, frames: impl Iterator<Item = Vec<u8>>) -> Outcome<()> {
    let mut bytes = Vec::new();
    for frame in frames.chain([Vec::new()]) {
        bytes.extend(u32::try_from(frame.len())?.to_le_bytes());
        bytes.extend(frame);
    }
    Ok(connection.write_all(&bytes)?)
}

/// Gives `None` once the other side has hung up.
fn read_batch<T>(
    connection: &mut TcpStream,
    decode: fn(&[u8]) -> restante::Result<T>,
) -> Outcome<Option<Vec<T>>> {
    let mut batch = Vec::new();
    loop {
        let mut length = [0; 4];
        match connection.read_exact(&mut length) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            result => result?,
        }
        let mut frame = match u32::from_le_bytes(length) {
            0 => return Ok(Some(batch)),
            length @ ..=FRAME_BYTES_MAX => vec![0; length as usize],
            _ => return Err("a frame is too long".into()),
        };
        connection.read_exact(&mut frame)?;
        batch.push(decode(&frame)?);
    }
}
