//! Reliable delivery between the cloud and a node, in the place of Flower's TCP connections.
//!
//! A message that stays unconfirmed is asked about before it is sent again, since it may only be
//! slow. The question travels behind it.

use std::collections::BTreeMap;

use edgetwin_runtime::Time;
use serde::{Deserialize, Serialize};

/// What travels. Each holds the number of the server app's message that it concerns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Frame<T> {
    Data(u64, T),
    /// Has this attempt come?
    Question(u64, u32),
    Received(u64),
    Missing(u64, u32),
}

/// The messages that one end has sent and the other has yet to confirm.
pub struct Courier<T>(BTreeMap<u64, Letter<T>>);

struct Letter<T> {
    message: T,
    attempt: u32,
    /// The time between two questions.
    patience: Time,
    expires: Time,
}

impl<T> Default for Courier<T> {
    fn default() -> Self {
        Courier(BTreeMap::new())
    }
}

impl<T: Clone> Courier<T> {
    /// Keeps `message` until it is confirmed or `expires`. Call [`Courier::ask`] after `patience`.
    pub fn post(&mut self, id: u64, message: T, patience: Time, expires: Time) -> Frame<T> {
        self.0.insert(id, Letter { message: message.clone(), attempt: 0, patience, expires });
        Frame::Data(id, message)
    }

    /// The question about a message that is still unconfirmed, and when to ask again. That time
    /// doubles until it has reached `longest`.
    pub fn ask(&mut self, id: u64, now: Time, longest: Time) -> Option<(Frame<T>, Time)> {
        if self.0.get(&id)?.expires <= now {
            self.forget(id);
        }
        let letter = self.0.get_mut(&id)?;
        letter.patience = letter.patience.max((letter.patience * 2.0).min(longest));
        Some((Frame::Question(id, letter.attempt), letter.patience))
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }

    /// What to send back for `frame`. `has` says whether a message has come to this end.
    pub fn answer<U>(&mut self, frame: &Frame<U>, has: impl Fn(u64) -> bool) -> Option<Frame<T>> {
        match *frame {
            Frame::Question(id, attempt) if !has(id) => Some(Frame::Missing(id, attempt)),
            Frame::Data(id, _) | Frame::Question(id, _) => Some(Frame::Received(id)),
            Frame::Received(id) => self.0.remove(&id).and(None),
            Frame::Missing(id, attempt) => {
                let letter = self.0.get_mut(&id).filter(|letter| letter.attempt == attempt)?;
                letter.attempt += 1;
                Some(Frame::Data(id, letter.message.clone()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Time = Time::from_millis(1_000);

    fn posted() -> Courier<&'static str> {
        let mut courier = Courier::default();
        courier.post(7, "weights", SECOND, SECOND * 60.0);
        courier
    }

    #[test]
    fn two_answers_to_questions_about_one_attempt_bring_one_copy() {
        let mut courier = posted();
        let missing = Frame::<()>::Missing(7, 0);
        assert!(matches!(courier.answer(&missing, |_| false), Some(Frame::Data(7, "weights"))));
        assert!(courier.answer(&missing, |_| false).is_none());
    }

    #[test]
    fn it_asks_ever_more_seldom_until_a_message_is_confirmed_or_has_expired() {
        let mut courier = posted();
        let waits = [0; 3].map(|_| courier.ask(7, SECOND, SECOND * 5.0).unwrap().1.secs());
        assert_eq!(waits, [2.0, 4.0, 5.0]);
        courier.answer(&Frame::<()>::Received(7), |_| false);
        assert!(courier.ask(7, SECOND, SECOND).is_none());
        assert!(posted().ask(7, SECOND * 60.0, SECOND).is_none());
    }
}
