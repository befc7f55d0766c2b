use crate::{bench, json};

#[test]
fn every_row_passes_its_own_checks_and_has_a_target() {
    let rows = json(&mut bench(&["features", "--scale=10000"]));
    assert!(rows.iter().any(|row| row["name"] == "trace"));
    for row in rows {
        let figures = row["figures"].as_array().unwrap();
        assert!(figures.iter().all(|figure| figure["value"].is_number()), "{row}");
        assert!(figures.iter().any(|figure| figure["at_most"].is_number()), "{row}");
    }
}
