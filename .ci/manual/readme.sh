after_a_tour() { cstrace report | grep fib; }
