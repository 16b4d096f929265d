use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Expr, ExprKind, Operator, parse};

/// An expression as nested lists, to show how it was grouped.
fn shape(expr: &Expr) -> String {
    let all = |name: &str, parts: Vec<&Expr>| {
        format!("({name} {})", parts.into_iter().map(shape).collect::<Vec<_>>().join(" "))
    };
    match &expr.kind {
        ExprKind::Literal(literal) => format!("{literal:?}"),
        ExprKind::Name(name) => name.clone(),
        ExprKind::Star => "*".to_owned(),
        ExprKind::Call { function, args } => all(&function.text, args.iter().collect()),
        ExprKind::Negate(operand) => all("-", vec![operand]),
        ExprKind::Binary(left, op, right) => all(&format!("{op:?}"), vec![left, right]),
        ExprKind::And(terms) => all("and", terms.iter().collect()),
        ExprKind::Or(terms) => all("or", terms.iter().collect()),
        ExprKind::In { value, list, negated, ignore_case } => all(
            &format!("in:{negated}:{ignore_case}"),
            [&**value].into_iter().chain(list).collect(),
        ),
        ExprKind::Between { value, low, high, negated } => {
            all(&format!("between:{negated}"), vec![value, low, high])
        }
    }
}

#[test]
fn expressions_group_by_precedence() {
    for (text, expected) in [
        ("a or b and c", "(or a (and b c))"),
        ("a - b - c * -d", "(Subtract (Subtract a b) (Multiply c (- d)))"),
        ("a + b < c == d", "(Equal (Less (Add a b) c) d)"),
        ("a !in~ (b, c)", "(in:true:true a b c)"),
        ("a between (1..2.5)", "(between:false a Long(1) Real(2.5))"),
        ("f(['a b'], *) // note", "(f a b *)"),
        (r#"'a\n' "b" @'c\''' h'd' ```e```"#, r#"String("a\nbc\\'de")"#),
        ("1.5h", "Timespan(Timespan(5400000000000))"),
        ("time(2)", "Timespan(Timespan(172800000000000))"),
        ("datetime(1970-01-01 00:01)", "Datetime(Timestamp(60000000000))"),
        ("long(null) + 1e3 + 0x10", "(Add (Add Null(Long) Real(1000.0)) Long(16))"),
    ] {
        let query = parse(&format!("T | where {text}")).unwrap();
        let [Operator::Where(expr)] = &query.operators[..] else { panic!("{query:?}") };
        assert_eq!(shape(expr), expected, "{text}");
    }
}

#[test]
fn an_error_shows_its_line_with_a_caret() {
    assert_eq!(
        parse("T\n| wher a == 1").unwrap_err().to_string(),
        "line 2, column 3: there is no operator `wher`; did you mean `where`?\n  | wher a == 1\n    ^^^^"
    );
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("T | where a = 1", "compare with `==`"),
        ("T | where a == 'x", "no closing quote"),
        ("T | where a == ‘x’", "typographic quote"),
        ("T | where t > ago(1w)", "not a timespan"),
        ("T | mv-expand a", "does not support the `mv-expand` operator"),
        ("T | where a !has 'x'", "does not support `!has`"),
        ("let a = 1; T", "does not support `let`"),
        ("SELECT * FROM T", "add --sql"),
        ("my-table | count", "['my-table']"),
        ("", "expected the name of a table"),
        (&format!("T | where {}", "(".repeat(100_000)), "nests over 64 deep"),
        (&format!("T | where {}1", "-".repeat(100_000)), "nests over 64 deep"),
        (&format!("T | where 1{}", "+1".repeat(100_000)), "nests over 64 deep"),
        (&format!("T{}", "|count".repeat(100_000)), "128 operators"),
    ] {
        let message = parse(text).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_parses_or_points_into_itself(
        text in r#"(T \| (where|project|summarize|top) )?(a|é|1|1e|0x|\.|[-+*(),|=!~<'"@`\\\[\]\n ]|in|by|datetime\(|h){0,20}"#
    ) {
        if let Err(error) = parse(&text) {
            prop_assert!(error.line <= text.split('\n').count() && error.column <= text.chars().count() + 1);
        }
    }
}
