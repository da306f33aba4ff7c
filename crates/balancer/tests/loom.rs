//! Weights changing while a thread spends them.
#![cfg(loom)]

use std::sync::Arc;

use numapool_arena::Arena;
use numapool_balancer::{Budget, Row, Weights};
use numapool_ids::PartitionId;

fn spend_during_a_change(old: [u32; 4], new: [u32; 4]) {
    loom::model(move || {
        let weights = |parts: [u32; 4]| Weights::from_parts(&parts).unwrap();
        let row = Arc::new(Row::new(&weights(old), &Arena::heap()).unwrap());
        let home = old.iter().position(|&weight| weight > 0).unwrap();
        let mut budget = Budget::new(PartitionId::from_index(home), 4, 0);
        // This thread publishes, and so runs first: the spender then reads every mix of old and new.
        let spender = loom::thread::spawn({
            let row = row.clone();
            move || {
                for _ in 0..3 {
                    let chosen = budget.spend(&row).index();
                    assert!(old[chosen] + new[chosen] > 0, "no row sends anything to {chosen}");
                }
                budget
            }
        });
        row.publish(&weights(new));
        let mut budget = spender.join().unwrap();

        // The cycle that was under way ends, and the next is exactly the new row.
        budget.spend(&row);
        let mut spent = [0; 4];
        (0..4).for_each(|_| spent[budget.spend(&row).index()] += 1);
        assert_eq!(spent, new);
    });
}

#[test]
fn a_spender_never_waits_and_never_picks_a_partition_without_weight() {
    spend_during_a_change([4, 0, 0, 0], [0, 0, 0, 4]);
    spend_during_a_change([0, 0, 0, 4], [4, 0, 0, 0]);
    spend_during_a_change([1, 0, 3, 0], [3, 0, 0, 1]);
    spend_during_a_change([2, 0, 1, 1], [0, 0, 4, 0]);
}
