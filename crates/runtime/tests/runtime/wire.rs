//! What messages weigh, and the run in which they really are encoded.

use edgetwin_runtime::{
    Addresses, Agent, Cast, Context, Deferred, Erased, Fixed, Job, Link, Local, Options, Shared,
    Simulation, Status,
};
use serde::{Deserialize, Serialize};

use crate::stage::{Heard, ms, numbers};

/// Ten floats, which take 48 bytes with their length, and a secret.
#[derive(Serialize, Deserialize)]
struct Train {
    promise: Option<u64>,
    is_broken: bool,
}

impl Job for Train {
    type Output = (Vec<f32>, Local<u32>);

    fn run(&self) -> Self::Output {
        assert!(!self.is_broken, "it was computed");
        (vec![1.0; 10], Local(7))
    }

    fn wire_bytes(&self) -> Option<u64> {
        self.promise
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Letter {
    /// Its receiver states the sum of the floats.
    Read(Deferred<Train>),
    /// Its receiver states the secret.
    Pry(Deferred<Train>),
    Keep(Deferred<Train>, Shared<Vec<u8>>, Erased),
    Name(Fixed<u32>),
}

type Write = fn(&Writer, &mut Context<Writer>);

#[derive(Serialize, Deserialize)]
struct Writer {
    write: Fixed<Write>,
    peers: Addresses<Letter>,
    private: Fixed<u32>,
    preinstalled: Fixed<u32>,
}

impl Agent for Writer {
    type Message = Letter;
    type Disk = Option<Letter>;

    fn start(&mut self, cx: &mut Context<Self>) {
        if cx.index() == 0 {
            (self.write)(self, cx);
        }
    }

    fn handle(&mut self, letter: Letter, cx: &mut Context<Self>) {
        match &letter {
            Letter::Read(result) => cx.fact(result.get().0.iter().sum::<f32>() as u32),
            Letter::Pry(result) => cx.fact(result.get().1.0),
            Letter::Name(value) => cx.fact(**value),
            Letter::Keep(..) => {}
        }
        *cx.sync() = Some(letter);
    }
}

fn simulation(write: Write, encode_messages: bool) -> Simulation {
    let mut cast = Cast::new(1);
    let group = cast.group("writer", 2, |_| Link::with_latency(ms(1)).with_rate(1e6));
    let write = cast.fix(write);
    let peers = cast.addresses::<Writer>(group);
    let private = cast.fix(1);
    let preinstalled = cast.preinstall(2);
    cast.add(group, move |_| Writer {
        write: write.clone(),
        peers,
        private: private.clone(),
        preinstalled: preinstalled.clone(),
    });
    cast.monitor(Heard::default());
    Simulation::new(cast, Options { encode_messages, ..Options::default() })
}

fn completed(write: Write, encode_messages: bool) -> Simulation {
    let mut simulation = simulation(write, encode_messages);
    assert_eq!(simulation.run(), Status::Completed);
    simulation
}

fn refusal(write: Write) -> String {
    let Status::Failed(failure) = simulation(write, true).run() else { panic!("it did not fail") };
    assert_eq!(failure.cause, "unsendable message");
    failure.detail
}

fn train(promise: Option<u64>, cx: &mut Context<Writer>) -> Deferred<Train> {
    cx.defer(Train { promise, is_broken: false })
}

#[test]
fn a_result_without_a_promise_weighs_what_it_encodes_to_without_its_local_part() {
    let write: Write = |writer, cx| {
        let result = train(None, cx);
        cx.send(writer.peers.at(1), Letter::Read(result));
    };
    assert_eq!(completed(write, false).tally().bytes, 4 + 48);
}

#[test]
fn neither_a_promise_nor_a_timer_nor_a_message_within_the_node_computes_a_result() {
    let write: Write = |writer, cx| {
        let mut letter = |promise| {
            let result = cx.defer(Train { promise, is_broken: true });
            Letter::Keep(result, Shared::default(), Erased::default())
        };
        let [promised, timer, local] = [Some(48), None, None].map(&mut letter);
        cx.send(writer.peers.at(1), promised);
        cx.after(ms(1), timer);
        cx.send(cx.me(), local);
    };
    assert_eq!(completed(write, false).tally().bytes, 4 + 48 + 8 + 8);
}

#[test]
fn honest_messages_give_the_same_digest_when_encoded() {
    let write: Write = |writer, cx| {
        let promised = train(Some(48), cx);
        let measured = train(None, cx);
        cx.send(writer.peers.at(1), Letter::Read(promised));
        cx.send(writer.peers.at(1), Letter::Name(writer.preinstalled.clone()));
        let kept = Letter::Keep(measured, Shared::new(vec![1, 2]), Erased::new(3.5_f64));
        cx.send(writer.peers.at(1), kept);
    };
    let mut encoded = completed(write, true);
    assert_eq!(numbers(&encoded, 1), [10, 2]);
    assert_eq!(encoded.digest(), completed(write, false).digest());
}

#[test]
fn a_local_part_survives_a_snapshot_but_not_the_wire() {
    let write: Write = |writer, cx| {
        let result = train(None, cx);
        cx.send(writer.peers.at(1), Letter::Pry(result.clone()));
        cx.after(ms(50), Letter::Pry(result));
    };
    let mut first = simulation(write, true);
    assert_eq!(first.run_while(|pulse| pulse.now < ms(1)), None);
    let mut bytes = Vec::new();
    first.save(&mut bytes);
    let mut second = simulation(write, true);
    second.restore(&bytes).unwrap();
    second.run();
    assert_eq!([numbers(&second, 0), numbers(&second, 1)], [[7], [0]]);
}

#[test]
fn a_false_promise_fails_the_run() {
    let detail = refusal(|writer, cx| {
        let result = train(Some(40), cx);
        cx.send(writer.peers.at(1), Letter::Read(result));
    });
    assert!(detail.contains("Train promised 40 bytes, but its result takes 48"), "{detail}");
}

#[test]
fn set_up_cannot_be_smuggled() {
    let detail =
        refusal(|writer, cx| cx.send(writer.peers.at(1), Letter::Name(writer.private.clone())));
    assert!(detail.contains("Fixed<u32>, which cannot travel"), "{detail}");
}
