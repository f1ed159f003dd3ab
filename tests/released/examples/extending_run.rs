// The second piece of code in docs/extending.md, in a block that returns its outcome.
{
use edgetwin::{Edgetwin, RunOptions};

let edgetwin = Edgetwin::new();
let script = edgetwin.load("quickstart", &["federation.mode=async", "seed=7"])?;
let outcome = edgetwin.run(&script.scenario, &RunOptions::default())?;
println!("{}", outcome.metric("federation.accuracy"));
outcome
}
