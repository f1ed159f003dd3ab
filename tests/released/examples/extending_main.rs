// The first piece of code in docs/extending.md.

fn main() -> std::process::ExitCode {
    // Your `Family`, and the text of a scenario that uses it.
    edgetwin::Edgetwin::new().family(FAMILY).scenario("tickets", SCENARIO).main()
}
