//! The edge server's part: it passes frames between the cloud and its devices.

use edgetwin_runtime::{Agent, Context, Fixed, Hop};
use serde::{Deserialize, Serialize};

use super::build::Setup;
use super::messages::{ToLink, ToNode, ToRelay};

#[derive(Serialize, Deserialize)]
pub struct Relay(pub Fixed<Setup>);

impl Agent for Relay {
    type Message = ToRelay;
    type Disk = ();

    fn handle(&mut self, message: ToRelay, cx: &mut Context<Self>) {
        let Setup { fleet, nodes, link, .. } = &*self.0;
        let sender = fleet.devices.index_of(cx.sender()).unwrap_or_default() as u32;
        match message {
            ToRelay::Down(node, frame) => cx.send(nodes.at(node as usize), ToNode::Frame(frame)),
            ToRelay::Up(frame) => cx.send(*link, ToLink::Frame(sender, frame)),
            ToRelay::Beat => {
                let hop = Hop { latency: fleet.cloud.latency.time(), ..Hop::default() };
                let parcel = cx.parcel(*link, ToLink::Beat(sender));
                cx.transmit(parcel, hop);
            }
        }
    }
}
