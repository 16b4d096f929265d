use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{Expr, ExprKind, is_unfinished, parse, parse_request};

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
        ExprKind::In { value, list, test, negated } => {
            all(&format!("{test:?}:{negated}"), [&**value].into_iter().chain(list).collect())
        }
        ExprKind::Index(value, index) => all("at", vec![value, index]),
        ExprKind::Text(value, test, needle) => {
            all(&format!("{:?}", test.kind), vec![value, needle])
        }
        other @ (ExprKind::Type(_) | ExprKind::Pipe(..) | ExprKind::Source(_)) => {
            format!("{other:?}")
        }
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
        ("a !in~ (b, c)", "(EqualIgnoringCase:true a b c)"),
        ("a between (1..2.5)", "(between:false a Long(1) Real(2.5))"),
        ("f(['a b'], *) // note", "(f a b *)"),
        (r#"'a\n' "b" @'c\''' h'd' ```e```"#, r#"String("a\nbc\\'de")"#),
        ("-a.b[c] !has_cs d == e", r#"(Equal (Has (- (at (at a String("b")) c)) d) e)"#),
        (
            "dynamic({'a': [-1, 1h]})",
            r#"Dynamic(Object {"a": Array [Number(-1), String("01:00:00")]})"#,
        ),
        ("1.5h", "Timespan(Timespan(5400000000000))"),
        ("time(2)", "Timespan(Timespan(172800000000000))"),
        ("datetime(1970-01-01 00:01)", "Datetime(Timestamp(60000000000))"),
        ("long(null) + 1e3 + 0x10", "(Add (Add Null(Long) Real(1000.0)) Long(16))"),
    ] {
        assert_eq!(shape(&parse(text).unwrap().result), expected, "{text}");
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
        ("T | mv-apply a on (count)", "does not support the `mv-apply` operator"),
        ("T; U", "several results"),
        ("set query_now = datetime(2020-01-01); T", "the option `query_now`"),
        ("T | join kind=left U on a", "no kind `left`"),
        ("T | join U on $left.a < $right.a", "only equal values"),
        (".shwo tables", "did you mean `.show`?"),
        (".show table T details", "the command `.show table T details`"),
        (".alter table T policy update '[]'", "does not support this policy"),
        (".clear table T data | count", "only the result of `.show`"),
        ("SELECT * FROM T", "add --sql"),
        ("", "expected the name of a table"),
        (&format!("T | where {}", "(".repeat(100_000)), "nests over 64 deep"),
        (&format!("T | where {}1", "-".repeat(100_000)), "nests over 64 deep"),
        (&format!("T | where 1{}", "+1".repeat(100_000)), "nests over 64 deep"),
        (&format!("T | where a{}", ".b".repeat(100_000)), "nests over 64 deep"),
        (&format!("print dynamic({}", "[".repeat(100_000)), "nests over 64 deep"),
        (&"let f = () {".repeat(100_000), "nests over 64 deep"),
        (&".set T <| ".repeat(100_000), "nests over 64 deep"),
        (&format!("T{}", "|count".repeat(100_000)), "128 operators"),
    ] {
        let message = parse_request(text).unwrap_err().message;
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

    /// Finds what random characters would not: panics and endless loops deep inside the grammar.
    #[test]
    fn any_edit_of_a_valid_request_parses_or_points_into_itself(
        request in prop::sample::select(REQUESTS),
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), 0..3), 1..4),
    ) {
        prop_assert!(parse_request(request).is_ok(), "{request}");
        let all: Vec<&str> = REQUESTS.iter().flat_map(|text| text.split(' ')).chain(["'", "é", "```"]).collect();
        let mut words: Vec<&str> = request.split(' ').collect();
        for (at, word, edit) in edits {
            match (at.index(words.len()), edit) {
                (at, 0) => words[at] = all[word.index(all.len())],
                (at, 1) => words.insert(at, all[word.index(all.len())]),
                (at, _) => words.truncate(at + 1),
            }
        }
        let text = words.join(" ");
        is_unfinished(&text);
        if let Err(error) = parse_request(&text) {
            prop_assert!(error.column <= text.chars().count() + 1);
        }
    }
}

const REQUESTS: &[&str] = &[
    "let f = ( t : ( * ) , n : long = 1 ) { t | take n } ; declare query_parameters ( p : string ) ; f ( T datascope = all )",
    "union kind = inner withsource = s A* , ( print x = dynamic ( { 'a' : [ 1 , -2 ] } ) . a [ 0 ] ) | project-away x*",
    "T | join hint.strategy = shuffle kind = anti ( U ) on a , $left.b == $right.c | render timechart with ( ycolumns = a , b )",
    "range x from 1 to 2 step 1 | make-series count ( ) default = 0 on x from 1 to 2 step 1 by y | mv-expand a to typeof ( long ) limit 1",
    "datatable ( a : string ) [ 'x' , ] | parse kind = regex a with * 'b' c : long | where a has_any ( 'x' ) and a matches regex 'y'",
    ".create async materialized-view with ( backfill = true ) V on table T { T | summarize count ( ) by a }",
    ".drop extents <| .show table T extents where tags has 'x' | take 1",
    ".ingest inline into table T with ( format = 'csv' ) [ a , 1 ] [ b , 2 ]",
    ".alter table T policy roworder ( a asc , b desc )",
];
