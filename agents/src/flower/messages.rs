//! What the cloud, the relays and the nodes say to each other.

use edgetwin_runtime::Local;
use serde::{Deserialize, Serialize};

use super::call::Ahead;
use super::courier::Frame;
use super::{Content, Header};

/// A message from the server app.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub header: Header,
    pub content: Content,
    /// How often the server app has been started. Each start gives the nodes fresh contexts.
    pub run: u32,
    /// The call, begun ahead on the state that the node is thought to have, so that no core idles.
    /// The node uses it only if that is its state, so it changes no result.
    pub ahead: Local<Option<Ahead>>,
}

/// A message from a client app.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub content: Content,
    /// The node's state, on which its next call is begun ahead.
    pub state: Local<Content>,
}

/// A heartbeat. It has no bytes, so that it waits behind no upload, as Flower's does not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Beat;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToNode {
    Frame(Frame<Instruction>),
    /// The client app's virtual time for this message has passed.
    Done(u64),
    Unconfirmed(u64),
    Beat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToRelay {
    Down(u32, Frame<Instruction>),
    Up(Frame<Reply>),
    Beat,
}

impl From<Beat> for ToRelay {
    fn from(_: Beat) -> Self {
        ToRelay::Beat
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToLink {
    Frame(u32, Frame<Reply>),
    Beat(u32),
    Unconfirmed(u64),
    /// This message was for a node that was offline already.
    Undeliverable(u64),
    Timer(LinkTimer),
}

#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
pub enum LinkTimer {
    /// The nodes that are up have had time to say so.
    Launch,
    /// The server app's sleep or timeout is over.
    Wake,
    /// The server app has been in one wait for a long time.
    StillWaiting,
    /// The node that has been silent for longest is due to go offline.
    Silence,
    Expired(u64),
}

impl From<LinkTimer> for ToLink {
    fn from(timer: LinkTimer) -> Self {
        ToLink::Timer(timer)
    }
}
