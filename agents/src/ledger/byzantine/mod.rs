//! Byzantine replicas, as wrappers that choose what the honest code hears and change what it says.

mod equivocate;
mod mutate;
mod sides;

use edgetwin_runtime::{Scope, Time};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use self::mutate::Liar;
use self::sides::{Party, Sides};
use super::pbft::{Batch, Durable, Input, Memory, Message, Output};
use super::replica::ToReplica;
use super::setup::Setup;
use crate::scenario::Behaviour;

/// Who in a replica has produced some output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Origin {
    Honest,
    Byzantine(Behaviour),
    SecondCopy,
}

/// Which copy of a twin wrote a message. Only another twin has a copy on each side of the split,
/// so anyone else is deaf to a message that comes `across` it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Side {
    second: bool,
    across: bool,
}

/// What a replica needs in order to misbehave. It is empty in an honest one.
#[derive(Default, Serialize, Deserialize)]
pub struct Adversary {
    /// A twin's second copy, which splits off when the fault begins and has no real disk.
    second: Option<Box<(Durable, Memory)>>,
    /// The last batch that it proposed, for `mutate` to propose again.
    earlier: Option<Batch>,
}

impl Adversary {
    /// Whether the first copy hears an input, and whether the second does.
    pub fn route(
        &mut self,
        behaviour: Option<Behaviour>,
        input: &Input,
        side: Option<Side>,
        setup: &Setup,
        now: Time,
    ) -> [bool; 2] {
        if behaviour != Some(Behaviour::Twin) {
            self.second = None;
            return [side.is_none_or(|side| !side.across), false];
        }
        let sender = match input {
            Input::Peer(from, _) => Party::Replica(*from),
            Input::Request(request) => Party::Client(request.client),
            Input::Fetch { client, .. } => Party::Client(*client),
            Input::Wake | Input::Restart => return [true; 2],
        };
        let second = side.map_or_else(|| twin_sides(setup, now).of(sender), |side| side.second);
        [!second, second]
    }

    pub fn second_copy(&mut self, disk: &Durable, memory: &Memory) -> &mut (Durable, Memory) {
        self.second.get_or_insert_with(|| Box::new((disk.clone(), memory.clone())))
    }

    pub fn deadline(&self) -> Option<Time> {
        self.second.as_ref()?.1.deadline()
    }

    /// Sends what `voice` makes of an output, and returns how many messages went to replicas.
    pub fn send(&mut self, origin: Origin, output: Output, setup: &Setup, cx: &mut Scope) -> u32 {
        match origin {
            Origin::Honest => setup.send(output, cx),
            Origin::Byzantine(Behaviour::Silent) => 0,
            Origin::Byzantine(Behaviour::Equivocate) => {
                send_each(output, setup, cx, |single| match single {
                    Output::To(to, message) => {
                        equivocate::retell(message, to, &setup.rules, setup.seed)
                            .map(|message| Output::To(to, message))
                    }
                    to_client => Some(to_client),
                })
            }
            Origin::Byzantine(Behaviour::Mutate) => self.send_mutated(output, setup, cx),
            Origin::Byzantine(Behaviour::Twin) => send_as_twin(false, output, setup, cx),
            Origin::SecondCopy => send_as_twin(true, output, setup, cx),
        }
    }

    /// Half of all outputs become a lie, told to everyone or to one side. A new view is too rare a
    /// chance to let pass.
    fn send_mutated(&mut self, truth: Output, setup: &Setup, cx: &mut Scope) -> u32 {
        let mut rng = cx.rng("mutate");
        let earlier = self.earlier.clone().unwrap_or_default();
        if let Output::Broadcast(Message::PrePrepare(proposal)) = &truth {
            self.earlier = Some(proposal.batch.clone());
        }
        if rng.random() && !matches!(truth, Output::Broadcast(Message::NewView(_))) {
            return setup.send(truth, cx);
        }
        let lie =
            Liar { rules: &setup.rules, me: cx.index() as u32, rng: &mut rng, earlier: &earlier }
                .distort(&truth);
        let to_all: bool = rng.random();
        let sides = Sides::new(rng.random(), [0; 2]);
        let is_misled = |single: &Output| to_all || sides.of(Party::addressed_by(single));
        send_each(truth, setup, cx, |single| Some(single).filter(|single| !is_misled(single)))
            + lie
                .map_or(0, |lie| send_each(lie, setup, cx, |single| Some(single).filter(is_misled)))
    }
}

fn send_each(
    output: Output,
    setup: &Setup,
    cx: &mut Scope,
    change: impl Fn(Output) -> Option<Output>,
) -> u32 {
    let mut sent = 0;
    setup.fan_out(cx.index() as u32, output, |single| {
        sent += change(single).map_or(0, |single| setup.send(single, cx))
    });
    sent
}

/// The split is drawn afresh every other view timeout, as Bano et al.'s Twins does each round.
fn twin_sides(setup: &Setup, now: Time) -> Sides {
    Sides::new(setup.seed, [u64::MAX, now.nanos() / (2 * setup.rules.view_timeout.nanos())])
}

fn send_as_twin(second: bool, output: Output, setup: &Setup, cx: &mut Scope) -> u32 {
    let sides = twin_sides(setup, cx.now());
    let mut sent = 0;
    setup.fan_out(cx.index() as u32, output, |single| {
        let across = sides.of(Party::addressed_by(&single)) != second;
        match single {
            Output::To(to, message) => {
                cx.send(
                    setup.replicas.at(to as usize),
                    ToReplica::Twin(Side { second, across }, message),
                );
                sent += u32::from(!across);
            }
            to_client if !across => sent += setup.send(to_client, cx),
            _ => {}
        }
    });
    sent
}
