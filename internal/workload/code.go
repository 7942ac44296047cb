package workload

// code is small Python functions with English comments.
var code = &language{
	spread:     1.5,
	worstRatio: 1.2,
	question:   piecePattern.FindAllString("\n\nReview this code, explain what it does and suggest how to improve it.", -1),
	sentences: compile([]string{
		"\n\ndef <verb>_<noun>(self, <noun>, <noun>=None):\n    return self.<noun>.<verb>(<noun>)",
		"\n\ndef <verb>(<list>):\n    for <noun> in <list>:\n        if <noun>.<state>:\n            yield <noun>",
		"\n\n# We <verb> the <noun> here because the <noun> may be <state>.\n<noun> = <verb>(<noun>, <digit>)",
		"\n\nclass <class>(<class>):\n    def <verb>(self):\n        self.<list> = list(self.<list>)",
		"\n\ntry:\n    <noun> = <noun>.<verb>(<noun>)\nexcept <class> as error:\n    log.warning(error)",
		"\n\nif len(<list>) > <digit> and not <noun>.<state>:\n    raise <class>(<noun>)",
		"\n\nwith open(<noun>.path) as file:\n    <list> = <verb>(file, <noun>)",
		"\n\nwhile <noun> is not None:\n    <list>.append(<noun>)\n    <noun> = <noun>.next",
		"\n\n# Keep only the <list> that are still <state>.\n<list> = [x for x in <list> if x.<state>]",
		"\n\nasync def <verb>(<noun>):\n    <noun> = await <noun>.<verb>(timeout=<digit>)\n    return <noun>",
		"\n\nfrom <noun>.<list> import <class>, <verb>",
		"\n\ndef test_<verb>():\n    assert <verb>(<noun>, <digit>) is <noun>.<noun>",
	}, map[string]string{
		"noun": "user item value key node name data path index result request config buffer cache client token " +
			"record state size task event message table query file line block model source target",
		"list":  "items values keys nodes names files lines users results events rows tasks options fields",
		"verb":  "get set load save read write parse update find build check send open create remove add run filter sort format",
		"state": "valid active empty ready closed missing done open",
		"class": "Error Client Config Node Request Response Model Parser Handler Session Table Task",
		"digit": "1 2 3 4 5 6 7 8 9",
	}),
}
