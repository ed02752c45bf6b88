use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::*;

const LIMIT: u64 = 200_000;

fn at(percent: u64) -> Observation {
    Observation {
        percent,
        tokens: percent * LIMIT / 100,
        reply_fits: true,
        is_at_boundary: true,
        input: percent,
        ..Observation::default()
    }
}

fn first_verdict(mode: Mode, now: &Observation, gain: u64, risk: RiskLevel) -> Option<Verdict> {
    let verdict = Counters::default().step(mode, &Settings::default(), now, || Prospect { gain, risk });
    (!matches!(verdict, Verdict::Hold(_))).then_some(verdict)
}

#[test]
fn each_threshold_has_its_conditions() {
    use {Pressure::*, RiskLevel::*, Verdict::*};
    assert_eq!(first_verdict(Mode::Apply, &at(64), 90, Low), None);
    assert_eq!(first_verdict(Mode::Apply, &at(65), 30, Low), Some(Apply(Evaluate)));
    assert_eq!(first_verdict(Mode::Apply, &at(65), 29, Low), None);
    assert_eq!(first_verdict(Mode::Apply, &at(65), 90, Medium), None);
    assert_eq!(first_verdict(Mode::Apply, &at(75), 10, Medium), Some(Ask(Recommend)));
    assert_eq!(first_verdict(Mode::Ask, &at(90), 90, Low), Some(Ask(Force)));
    assert_eq!(first_verdict(Mode::Apply, &Observation { reply_fits: false, ..at(50) }, 10, Low), Some(Apply(Force)));
    assert_eq!(first_verdict(Mode::Off, &at(99), 90, Low), None);
    assert_eq!(
        first_verdict(Mode::Apply, &Observation { operation: Some("a rebase".into()), ..at(95) }, 90, Low),
        None
    );
}

#[test]
fn the_question_comes_once_for_each_pressure() {
    let mut counters = Counters::default();
    let mut asks = |percent| {
        let prospect = || Prospect { gain: 80, risk: RiskLevel::Low };
        matches!(counters.step(Mode::Ask, &Settings::default(), &at(percent), prospect), Verdict::Ask(_))
    };
    assert_eq!([76, 77, 80, 91, 95].map(&mut asks), [true, false, false, true, false]);
}

/// Fifty sessions of 200 turns. A third of them have a floor that no compaction gets under.
#[test]
fn ten_thousand_turns_break_no_guard() {
    let (settings, mut draws) = (Settings::default(), 0_u64);
    let mut draw = |below: u64| {
        draws += 1;
        xxh3_64_with_seed(&draws.to_le_bytes(), 11) % below
    };
    let (mut compactions, mut turned_off, mut overflows) = (0, 0, 0);
    for session in 0..50 {
        let (mode, is_stuck) = (if session % 2 == 0 { Mode::Apply } else { Mode::Ask }, session % 3 == 0);
        let (mut counters, mut tokens, mut time) = (Counters::default(), 20_000, 0);
        // Each try: its turn, its time, the tokens after it, and its pressure.
        let (mut tries, mut paid, mut is_off) = (Vec::<(u64, i64, u64, Pressure)>::new(), 0, false);
        for turn in 1..=200 {
            (tokens, time) = ((tokens + draw(14_000)).min(LIMIT * 11 / 10), time + draw(200) as i64);
            let operation = (draw(10) == 0).then(|| "a rebase".to_owned());
            // Editors and hooks look several times a turn.
            for look in 0..3 {
                let (has_overflowed, input) = (tokens > LIMIT, turn << 32 | tokens);
                let now = Observation {
                    time,
                    tokens,
                    has_overflowed,
                    input,
                    turns: [turn, turn - 1],
                    is_at_boundary: look > 0,
                    operation: operation.clone(),
                    is_paid: true,
                    ..at(tokens * 100 / LIMIT)
                };
                let after = if is_stuck { tokens.min(LIMIT * 92 / 100) } else { 20_000 + draw(90_000) };
                let risk = [RiskLevel::Low, RiskLevel::Low, RiskLevel::High][draw(3) as usize];
                let pressure = match counters.step(mode, &settings, &now, || Prospect {
                    gain: tokens.saturating_sub(after) * 100 / tokens,
                    risk,
                }) {
                    Verdict::Hold(_) => continue,
                    Verdict::TurnOff(_) => {
                        assert!(!std::mem::replace(&mut is_off, true), "it says so once");
                        continue;
                    }
                    Verdict::Ask(_) if draw(3) == 0 => {
                        counters.postpone(&now);
                        continue;
                    }
                    Verdict::Ask(pressure) => pressure,
                    Verdict::Apply(pressure) => {
                        assert!(mode == Mode::Apply && risk == RiskLevel::Low, "applied without a yes");
                        pressure
                    }
                };
                assert!(look > 0 && tries.last().is_none_or(|last| last.0 != turn), "mid-turn, or twice in a turn");
                if pressure != Pressure::Overflow {
                    assert!(!is_off && operation.is_none());
                    assert!(
                        tries
                            .last()
                            .is_none_or(|last| turn > last.0 + 1 && time >= last.1 + 300 && tokens >= last.2 + 10_000)
                    );
                }
                paid += u32::from(counters.record_try(&now));
                tokens = after;
                tries.push((turn, time, after, pressure));
            }
        }
        let ordinary = tries.iter().filter(|(.., pressure)| *pressure != Pressure::Overflow).count();
        assert!(paid <= 5 && (!is_stuck || ordinary <= 2), "session {session}: {tries:?}");
        (compactions, turned_off, overflows) =
            (compactions + ordinary, turned_off + usize::from(is_off), overflows + tries.len() - ordinary);
    }
    assert!(
        compactions > 200 && turned_off > 5 && overflows > 5,
        "the simulation reaches every path: {compactions} {turned_off} {overflows}"
    );
}
