//! What the agents need of a Flower app.

use std::sync::Arc;
use std::{fmt, ops};

use edgetwin_runtime::Time;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Project;

type Load = dyn Fn(&Project) -> Result<Arc<dyn App>, String> + Send + Sync;

/// The way to an app's code, which the Python package registers with `Edgetwin::with`.
pub struct Host(pub Box<Load>);

/// An app's code. Each error is a traceback, or a sentence on what went wrong.
pub trait App: Send + Sync {
    /// Whether it uses PyTorch, whose layers' work can be counted.
    fn uses_pytorch(&self) -> bool;

    /// The server app, about to begin.
    fn serve(&self, launch: &Launch, seed: u64, first_id: u64) -> Result<Box<dyn Server>, String>;

    /// Has the client app handle each of these. An exception of its own is part of a response.
    fn call(&self, launch: &Launch, requests: &[Request]) -> Result<Vec<Response>, String>;

    /// `reply`, after `forge` has changed how far its arrays are from those that were `sent`.
    fn tamper(
        &self,
        sent: &Content,
        reply: &Content,
        forge: &mut (dyn FnMut(&mut [f32]) + Send),
    ) -> Result<Content, String>;
}

/// What one run tells the app.
pub struct Launch {
    /// The run config, as TOML.
    pub config: String,
    /// How many nodes there are.
    pub nodes: usize,
    /// Whether the client app's PyTorch layers count their work.
    pub counts_layers: bool,
}

/// A server app that has begun. It runs only within [`Server::step`], which takes no virtual time.
pub trait Server: Send {
    /// Tells it the news, and lets it run until it must wait or has ended.
    fn step(&mut self, now: Time, news: News) -> Result<Step, String>;

    /// Words for what it waits for, and where in its code.
    fn waiting_for(&self) -> Result<String, String>;

    /// Its latest model as a safetensors file, if it has one.
    fn model(&self) -> Result<Option<Vec<u8>>, String>;
}

/// What has happened since the server app last ran.
#[derive(Default)]
pub struct News {
    /// The nodes that have come online or gone offline, in order.
    pub nodes: Vec<(u32, bool)>,
    /// What has come of messages, by their numbers, in order of arrival.
    pub answers: Vec<(u64, Answer)>,
}

/// What came of a message.
pub enum Answer {
    /// Its node's reply, which may hold an error.
    Reply(Content),
    /// Its node went offline.
    NodeUnavailable,
    /// Its time to live ran out.
    Expired,
}

/// What the server app has done in one step.
pub struct Step {
    /// The messages that it has pushed.
    pub messages: Vec<(Header, Content)>,
    /// Its own metrics, by their full names.
    pub metrics: Vec<(String, f64)>,
    /// What it has printed and logged.
    pub output: String,
    /// When to let it go on, or `None` if it has ended.
    pub wait: Option<Wait>,
}

/// The server app has nothing to do until one of these happens.
#[derive(Clone, Copy)]
pub struct Wait {
    /// This time comes.
    pub until: Time,
    /// This many more messages have answers.
    pub answers: Option<usize>,
    /// A node comes or goes.
    pub nodes: bool,
}

/// The part of a message's metadata that travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The message's number, which only rises.
    pub id: u64,
    /// The number of the device that it is for.
    pub node: u32,
    /// Flower's message type, such as `train`.
    pub message_type: String,
    /// Flower's group, which is often the round.
    pub group_id: String,
    /// When it was made.
    pub created: Time,
    /// When its time to live runs out.
    pub expires: Time,
}

/// One message for the client app.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// Its metadata.
    pub header: Header,
    /// Its records.
    pub content: Content,
    /// The state of the node's context.
    pub state: Content,
    /// What the app's random generators follow.
    pub seed: u64,
}

/// What the client app made of a message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Response {
    /// Its reply, or the error that Flower makes of its exception.
    pub reply: Content,
    /// The state of the node's context afterwards.
    pub state: Content,
    /// The traceback of its exception, if it raised one.
    pub traceback: Option<String>,
    /// The multiply-adds that its PyTorch layers counted, forwards and backwards.
    pub multiply_adds: f64,
    /// The examples that its reply counts.
    pub examples: f64,
    /// The values in the message's arrays, if no multiply-adds were counted.
    pub parameters: f64,
    /// How long it slept.
    pub slept: Time,
    /// What it printed and logged.
    pub output: String,
}

/// Records in Flower's own encoding, which only the app can read. Cloning is free.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content(Arc<[u8]>);

impl From<&[u8]> for Content {
    fn from(bytes: &[u8]) -> Self {
        Content(bytes.into())
    }
}

impl ops::Deref for Content {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|bytes| Content(bytes.into()))
    }
}
