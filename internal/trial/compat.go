package trial

// Tidy is replaced by [CleanUp].
var Tidy = CleanUp
