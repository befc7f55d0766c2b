//! A store with the queues that a work needs.

use std::path::Path;

use anyhow::Result;
use restante::{
    Message, Outgoing, Pending, Queue, QueueOptions, Store, TransferOptions, Trigger, TriggerOptions,
};

use crate::survey::cases::{Feature, Interface, SUBSCRIPTIONS, Trial, property_name, queue_name};
use crate::survey::links::recipe::{self, INBOX, TIME_TO_LIVE};

pub const FOLDER: &str = "store";
const MACHINE: &str = "depot";

pub struct Site {
    pub store: Store,
    /// Where clients send, if that is not where they receive.
    pub entrance: Option<Queue>,
    /// Where clients receive.
    pub queues: Vec<Queue>,
    /// The store that transfers to this one.
    pub sender: Option<(Store, Outgoing)>,
    trigger: Option<Trigger>,
}

impl Site {
    pub fn open(folder: &Path, trial: &Trial) -> Result<Site> {
        let store = Store::open(folder.join(FOLDER))?;
        let mut site = Site { store, entrance: None, queues: Vec::new(), sender: None, trigger: None };
        let (store, plain) = (&site.store, QueueOptions::new);
        // A job has neither properties nor a time to live of its own.
        let is_for_jobs = trial.interfaces[0] == Interface::Server;
        let field = if is_for_jobs { "sys.priority".to_owned() } else { property_name(0) };
        let options = match trial.work.feature {
            Feature::TimeToLive if is_for_jobs => plain().ttl(TIME_TO_LIVE),
            feature => recipe::queue_options(feature),
        };
        let creations: Vec<_> = match trial.work.feature {
            Feature::Topic => {
                let topic = store.create_topic(INBOX, plain()).wait()?;
                site.entrance = Some(Queue::clone(&topic));
                let subscribe = |number: usize| {
                    anyhow::Ok(topic.subscribe(&queue_name(number), recipe::filter(&field, number)?, plain()))
                };
                (0..SUBSCRIPTIONS).map(subscribe).collect::<Result<_>>()?
            }
            _ => (0..trial.work.queues)
                .map(|number| store.create_queue(&queue_name(number), options.clone()))
                .collect(),
        };
        site.queues = creations.into_iter().map(Pending::wait).collect::<Result<_, _>>()?;

        match trial.work.feature {
            Feature::Forward => {
                site.entrance =
                    Some(store.create_queue(INBOX, plain().forward_to(queue_name(0).as_str())).wait()?);
            }
            Feature::Trigger => {
                let (inbox, queue) = (store.create_queue(INBOX, plain()).wait()?, site.queues[0].clone());
                // A trigger has no batches, so it gets a thread for each message that is in flight.
                let options =
                    TriggerOptions::retrieve().concurrency(trial.shape.clients * trial.shape.batch_size);
                site.trigger = Some(inbox.trigger("relay", options, move |message, transaction| {
                    transaction.send(&queue, Message::new(message.body().clone()));
                    Ok(())
                })?);
                site.entrance = Some(inbox);
            }
            Feature::Transfer => {
                store.set_transfer_options(TransferOptions::new().names([MACHINE])).wait()?;
                let sender = Store::open(folder.join("sender"))?;
                let outgoing = sender.outgoing(MACHINE).wait()?;
                site.entrance = Some(outgoing.to(&queue_name(0))?);
                site.sender = Some((sender, outgoing));
            }
            _ => {}
        }
        Ok(site)
    }

    pub fn close(self) -> Result<()> {
        drop(self.trigger);
        self.sender.iter().try_for_each(|(sender, _)| sender.close())?;
        Ok(self.store.close()?)
    }
}
