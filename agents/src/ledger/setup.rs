//! Where the replicas and clients are, and how a replica's output reaches them.

use edgetwin_runtime::{Address, Addresses, AgentId, Scope, Time};

use super::client::ToClient;
use super::pbft::{Output, Rules};
use super::replica::ToReplica;

pub struct Setup {
    pub rules: Rules,
    pub seed: u64,
    pub replicas: Addresses<ToReplica>,
    /// A client is known by its node's number.
    pub clients: Vec<Addresses<ToClient>>,
    pub subscribers: Vec<u32>,
    pub sign_time: Time,
    pub check_time: Time,
}

impl Setup {
    pub fn replica_number(&self, id: AgentId) -> Option<u32> {
        self.replicas.group().index_of(id).map(|index| index as u32)
    }

    pub fn client(&self, number: u32) -> Option<Address<ToClient>> {
        self.clients.iter().find_map(|clients| {
            let index = number.checked_sub(clients.at(0).id().number())? as usize;
            (index < clients.count()).then(|| clients.at(index))
        })
    }

    /// Calls `each` with an output for each single recipient of `output`.
    pub fn fan_out(&self, me: u32, output: Output, mut each: impl FnMut(Output)) {
        match output {
            Output::Broadcast(message) => {
                (0..self.rules.replicas)
                    .filter(|to| *to != me)
                    .for_each(|to| each(Output::To(to, message.clone())));
            }
            Output::Publish(notice) => {
                self.subscribers.iter().for_each(|to| each(Output::Notify(*to, notice.clone())));
            }
            single => each(single),
        }
    }

    /// Sends an output to all its recipients, and returns how many of them are replicas.
    pub fn send(&self, output: Output, cx: &mut Scope) -> u32 {
        let mut to_replicas = 0;
        self.fan_out(cx.index() as u32, output, |single| {
            let (client, message) = match single {
                Output::To(to, message) => {
                    to_replicas += 1;
                    return cx.send(self.replicas.at(to as usize), ToReplica::Peer(message));
                }
                Output::Reply(client, reply) => (client, ToClient::Reply(reply)),
                Output::Notify(client, notice) => (client, ToClient::Notice(notice)),
                Output::Broadcast(_) | Output::Publish(_) => unreachable!("it has been fanned out"),
            };
            if let Some(to) = self.client(client) {
                cx.send(to, message);
            }
        });
        to_replicas
    }
}
