//! Assertions and guards.

/// Returns from the test unless all these programs are installed.
macro_rules! needs {
    ($($program:expr),+) => {
        if !($(crate::support::has($program))&&+) {
            return;
        }
    };
}

/// Asserts that a result has these fields with these values.
macro_rules! assert_has {
    ($result:expr, $($fields:tt)+) => {{
        let (result, expected) = (&$result, serde_json::json!({ $($fields)+ }));
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(result.get(name), Some(value), "`{name}` in {:.2000}", result.to_string());
        }
    }};
}

macro_rules! assert_contains {
    ($text:expr, $($part:expr),+) => {{
        let text = $text.to_string();
        $(assert!(text.contains::<&str>(&$part), "{:?} is not in: {text:.4000}", $part);)+
    }};
}
