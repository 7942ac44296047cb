package workload

// english uses only common words, which nearly every vocabulary holds as one token each.
var english = &language{
	spread:     1,
	worstRatio: 1,
	question:   piecePattern.FindAllString(". Please explain in detail what all of this means for the people involved.", -1),
	sentences: compile([]string{
		" The <person> <did> the <quality> <thing> before the <event> began.",
		" After the <event>, our <person> <did> a <quality> <thing> near the <place>.",
		" Nobody at the <place> knew why the <thing> was so <quality> that <time>.",
		" We should <do> the <thing> first, because the <person> needs it this <time>.",
		" If the <thing> is too <quality>, ask the <person> to <do> it again.",
		" Last <time> a <person> from the <place> <did> every <thing> <manner>.",
		" It is hard to <do> a <quality> <thing> without help from the <person>.",
		" The <thing> that we <did> during the <event> is still at the <place>.",
		" One <person> said that the <event> had made the <place> more <quality>.",
		" They <manner> <did> the <thing> and then walked back to the <place>.",
		" Why would a <person> <do> the <thing> so long after the <event>?",
		" Each <time>, the <person> and the <person> meet to <do> the <thing>.",
		" Although the <place> was <quality>, the <event> went on all <time>.",
		" There is a <quality> <thing> in the <place> which no <person> can <do>.",
		" Most people <do> their <thing> <manner> when the <event> is over.",
		" My <person> wrote that the <thing> would be ready by next <time>.",
		" This <quality> <thing> shows how the <place> changed after the <event>.",
		" When the <person> arrived, someone had already <did> the <thing>.",
		" You can <do> the <thing> at the <place> or wait for the <event>.",
		" In the end the <person> <did> both the <thing> and the <thing>.",
	}, map[string]string{
		"person": "teacher doctor farmer driver manager student writer nurse pilot lawyer builder guide judge worker " +
			"friend neighbor captain designer scientist customer partner director reporter painter leader brother sister visitor",
		"thing": "report letter map bridge plan machine table picture budget contract model window boat camera book list " +
			"record system design schedule package message road wall door roof truck chart document program tool sample " +
			"story question method box key signal network battery",
		"place": "station market library harbor school office village garden factory museum hospital farm river city " +
			"kitchen hotel bank park valley theater store coast church court",
		"event": "meeting storm festival journey trial concert lesson season debate harvest race project survey visit " +
			"conference flood game test review ceremony",
		"quality": "large small new simple strange quiet useful heavy modern famous narrow bright careful complex common " +
			"strong cheap clear dark warm popular difficult valuable stable",
		"did": "checked moved found changed opened studied described repaired finished measured tested shared " +
			"replaced ordered cleaned reviewed prepared delivered improved noticed",
		"do": "check move find change open study describe repair finish measure test share replace order clean " +
			"review prepare deliver improve explain",
		"manner": "quickly slowly carefully quietly easily finally simply rarely usually suddenly",
		"time":   "morning evening week month year summer winter spring night weekend",
	}),
}
