//! `schema`, in both its forms.

use serde_json::Value;

use crate::desk::Desk;

#[test]
fn the_schema_suits_toml_and_forbids_unknown_keys() {
    let text = Desk::new().run(0, "schema", &[]);
    let schema: Value = serde_json::from_str(&text).unwrap();
    let devices = &schema["properties"]["devices"];
    assert_eq!(devices["properties"]["count"]["type"], "integer");
    assert_eq!([&schema, devices].map(|table| &table["additionalProperties"]), [false; 2]);
    assert!(!text.contains("\"null\"") && !text.contains(": null") && !text.contains("planted"));
}

#[test]
fn the_reference_page_is_current() {
    assert!(
        Desk::new().run(0, "schema --markdown", &[]) == include_str!("../../docs/reference.md"),
        "refresh it with `cargo run -- schema --markdown > docs/reference.md`"
    );
}
