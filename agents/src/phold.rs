//! PHOLD, the usual benchmark of discrete-event engines: each message makes one more, for a random agent.

use edgetwin_runtime::{Addresses, Agent, Context, Fixed, Hop, Link, Time};
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::quantity::Duration;
use crate::scenario::{Family, MemoryNeed, Problem, Section, Stage};

/// This family's registration.
pub const FAMILY: Family = Family {
    name: "phold",
    sections: &[Section::of::<Settings>("phold")],
    needs: &[],
    metrics: &[],
    build,
};

const USUAL_LENGTH: Time = Time::from_millis(200);
const BYTES_FOR_AN_AGENT: f64 = 200.0;

/// The PHOLD benchmark. It runs until `stop.time`, or for 200 ms. Each message makes one more, so
/// under a `duplicate` fault their number grows exponentially.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// How many agents there are. Each starts one message.
    #[schemars(range(min = 2, max = 20_000_000))]
    pub agents: usize,
    /// The least time that a message takes.
    pub latency: Duration,
    /// The mean of the exponential delay that is added to it.
    pub mean_delay: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { agents: 10_000, latency: Duration::of("1 ms"), mean_delay: Duration::of("1 ms") }
    }
}

struct Setup {
    peers: Addresses<()>,
    mean_delay: Time,
    /// When the agents stop passing messages on.
    until: Time,
}

#[derive(Serialize, Deserialize)]
struct Process(Fixed<Setup>);

impl Agent for Process {
    type Message = ();
    type Disk = ();

    fn start(&mut self, cx: &mut Context<Self>) {
        self.handle((), cx);
    }

    fn handle(&mut self, (): (), cx: &mut Context<Self>) {
        let Setup { peers, mean_delay, until } = *self.0;
        if cx.now() >= until {
            return;
        }
        let mut rng = cx.rng("hop");
        // Any agent but this one, since a message to itself would take no time.
        let peer = rng.random_range(0..peers.count() - 1);
        let parcel = cx.parcel(peers.at(peer + usize::from(peer >= cx.index())), ());
        cx.transmit(
            parcel,
            Hop { wait: mean_delay * rng.sample(rand_distr::Exp1), ..Hop::default() },
        );
    }
}

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let settings: &Settings = stage.settings();
    let link = Link::with_latency(settings.latency.time());
    let mean_delay = settings.mean_delay.time();
    stage.need_memory(MemoryNeed {
        bytes: settings.agents as f64 * BYTES_FOR_AN_AGENT,
        key: "phold.agents",
        holds: format!("{} agents and their messages", settings.agents),
        help: "lower it",
    })?;
    let group = stage.cast.group("process", settings.agents, |_| link);
    let peers = stage.cast.addresses::<Process>(group);
    if stage.cast.stop.time == Time::NEVER {
        stage.cast.stop.least = USUAL_LENGTH;
    }
    let until = stage.scenario.header.stop.time.map_or(USUAL_LENGTH, |time| time.time());
    let setup = stage.cast.fix(Setup { peers, mean_delay, until });
    stage.cast.add(group, move |_| Process(setup.clone()));
    stage.describe(format!("PHOLD with {} agents for {until}", settings.agents));
    Ok(())
}
