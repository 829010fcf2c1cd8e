//! Each shape of listing, as printed and as pasted.

use proptest::prelude::*;

use super::*;

fn read(text: &str) -> Reader {
    let mut reader = Reader::new("2030-01-01T01:00:00Z".parse().unwrap());
    reader.read(text, 1);
    reader
}

/// Each event in a line, and then how many lines were not read.
fn rows(text: &str) -> (Vec<String>, usize) {
    let reader = read(text);
    let row = |it: &Event| {
        let (age, object) = (it.age_seconds.unwrap_or(-1), it.object());
        format!("{age} x{} {} {} {object} [{}] {}", it.count, it.severity, it.reason, it.source, it.message)
    };
    (reader.events.iter().map(row).collect(), reader.unread.count)
}

const LISTINGS: [(&str, [&str; 2]); 9] = [
    (
        "$ kubectl get events -n web\nLAST SEEN   TYPE      REASON    OBJECT   MESSAGE\n\
         2m3s        Warning   BackOff   pod/a    Warning 5m Normal text\n<unknown>   Normal    Status upgrade   deployment/b   Done",
        [
            "123 x1 Warning BackOff Pod/web/a [] Warning 5m Normal text",
            "-1 x1 Normal Status upgrade Deployment/web/b [] Done",
        ],
    ),
    (
        "NAMESPACE   LAST SEEN             TYPE      REASON   OBJECT   MESSAGE\n\
         web         5m (x3 over 10m)      Warning   Failed   Pod/a    moved to web\ndefault     1d2h   Normal    Ready    Node/n   up\n[me@box ~]$ ",
        ["300 x3 Warning Failed Pod/web/a [] moved to web", "93600 x1 Normal Ready Node/n [] up"],
    ),
    (
        "LAST SEEN   TYPE     REASON   OBJECT   SUBOBJECT   SOURCE   MESSAGE   FIRST SEEN   COUNT   NAME\n\
         9s   Normal   Pulled   pod/a   spec.containers{c}   kubelet, n   Got it   20s   2   a.0123456789abcdef\n\
         8s   Normal   Synced   tunnel/t                                  All done   8s   1   t.0123456789abcdef",
        ["9 x2 Normal Pulled Pod/a [kubelet, n] Got it", "8 x1 Normal Synced Tunnel/t [] All done"],
    ),
    (
        "LASTSEEN   FIRSTSEEN   COUNT   NAME   KIND   SUBOBJECT   TYPE   REASON   SOURCE   MESSAGE\n\
         1m   2m   4   a.0123456789abcdef   Pod   spec.containers{c}   Warning   BackOff   {kubelet n}   Backing off\n\
         1m   1m   1   b   Deployment      Normal   Scaled   deployment-controller   Scaled up",
        [
            "60 x4 Warning BackOff Pod/a [kubelet n] Backing off",
            "60 x1 Normal Scaled Deployment/b [deployment-controller] Scaled up",
        ],
    ),
    (
        "FIRSTSEEN   LASTSEEN   COUNT   NAME   KIND   SUBOBJECT   REASON   SOURCE   MESSAGE\n\
         Tue, 01 Jan 2030 00:00:00 +0000   Tue, 01 Jan 2030 00:59:00 +0000   2   a   Pod      scheduled   {scheduler }   Assigned a\n\
         Tue, 01 Jan 2030 00:00:00 +0000   Tue, 01 Jan 2030 00:00:00 +0000   1   a   Pod   implicitly required container POD   pulled   {kubelet n}   Got it",
        ["60 x2  scheduled Pod/a [scheduler] Assigned a", "3600 x1  pulled Pod/a [kubelet n] Got it"],
    ),
    (
        "LAST SEEN   TYPE     REASON    KIND   MESSAGE\n7s   Normal   Pulling   Pod   pulling it\n6s   Warning   Failed   Pod   no luck",
        ["7 x1 Normal Pulling Pod/ [] pulling it", "6 x1 Warning Failed Pod/ [] no luck"],
    ),
    (
        "$ oc describe po a\nName:  a\nNamespace:  web\nConditions:\n  Type   Status\n  Ready  False\nEvents:\n\
         \x20 Type     Reason  Age   From     Message\n  ----     ------  ----  ----     -------\n\
         \x20 Warning  Failed  9h (x108 over 18h)  kubelet  Probe said:\n     no\n  Normal   Pulled  3s  kubelet  Got it",
        [
            "32400 x108 Warning Failed Pod/web/a [kubelet] Probe said: no",
            "3 x1 Normal Pulled Pod/web/a [kubelet] Got it",
        ],
    ),
    (
        "kubectl get events -A -w\n...\nweb   0s   Normal   Pulled   pod/a   Got it\nweb   0s   Normal   Started   pod/a   Started it",
        ["0 x1 Normal Pulled Pod/web/a [] Got it", "0 x1 Normal Started Pod/web/a [] Started it"],
    ),
    (
        "2030-01-01 00:59:00 +0000 UTC   2030-01-01 00:58:00 +0000 UTC   2   a   Pod      Normal   Pulled   kubelet, n   Got it\n\
         2030-01-01T00:59:30Z   2030-01-01T00:59:30Z   1   a   Pod      Normal   Started   kubelet, n   Started it",
        [
            "60 x2 Normal Pulled Pod/a [kubelet, n] Got it",
            "30 x1 Normal Started Pod/a [kubelet, n] Started it",
        ],
    ),
];

#[test]
fn every_shape_reads_the_same_with_its_padding_or_its_line_breaks_lost() {
    for (listing, expected) in LISTINGS {
        let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let coloured = listing.replace("Warning ", "\x1b[01;31mWarning\x1b[m\x1b[K ");
        for text in [listing.to_owned(), listing.replace('\n', " "), squeeze(listing), coloured] {
            let (found, unread) = rows(&text);
            assert_eq!(
                (found.iter().map(|row| squeeze(row)).collect(), unread),
                (expected.map(squeeze).to_vec(), 0),
                "{text}"
            );
        }
    }
}

#[test]
fn a_wide_row_needs_no_header() {
    assert_eq!(
        rows(LISTINGS[2].0.split_once('\n').unwrap().1),
        (LISTINGS[2].1.map(String::from).to_vec(), 0)
    );
}

#[test]
fn line_breaks_that_left_no_space_are_found() {
    for gap in ["", "\\n"] {
        let text = [
            "98m Normal Scaled deployment/a Scaled to v1",
            "98m Normal Pulled pod/a Got it",
            "97m Normal Started pod/a Up",
        ];
        assert_eq!(rows(&text.join(gap)), rows(&text.join("\n")));
    }
}

#[test]
fn a_row_may_lack_its_type_its_reason_or_its_objects_name() {
    let text = "LAST SEEN   TYPE   REASON   OBJECT   MESSAGE\n1s      Odd   pod/a   one\n1s   Normal      pod/a   two\n1s   Normal   Up   node   three";
    assert_eq!(
        rows(text).0,
        ["1 x1  Odd Pod/a [] one", "1 x1 Normal  Pod/a [] two", "1 x1 Normal Up Node/ [] three"]
    );
}

#[test]
fn what_is_neither_a_row_nor_its_surroundings_is_counted_and_kept() {
    let reader = read("Any idea?\n```\n1s Normal Up pod/a one\n  1 Warning half a r\nrror: lost\n```");
    let lines = Vec::from_iter(reader.unread.lines.iter().map(|line| (line.line, line.text.as_str())));
    assert_eq!(
        (reader.events.len(), lines),
        (1, vec![(1, "Any idea?"), (4, "1 Warning half a r"), (5, "rror: lost")])
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_listing_gives_only_printable_text(shape in 0..LISTINGS.len(), edits in proptest::collection::vec((0..400_usize, "\\PC|\x1b|\x07|\n| |é"), 0..8)) {
        let mut text = Vec::from_iter(LISTINGS[shape].0.chars().map(String::from));
        for (at, edit) in edits {
            let at = at % text.len();
            text[at] = edit;
        }
        prop_assert!(!rows(&text.concat()).0.concat().contains(char::is_control));
    }
}

#[test]
fn a_description_that_was_cut_short_hides_no_row() {
    let text = "Name: web-0\n...\n  Warning  Failed  12s  kubelet  No image\n";
    assert_eq!((rows(text).0.len(), rows(text).1), (1, 0));
    assert_eq!(rows("Name: web-0\nWarning, of no known shape\n Warning of none").1, 1);
}
