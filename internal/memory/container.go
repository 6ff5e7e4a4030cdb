package memory

// What an idle connection costs with its socket. crypto/tls keeps a buffer for the largest record that it has read.
const (
	ConnCost    = 6 << 10
	TLSConnCost = 40 << 10
)

// ConnsIn is how many connections of some cost a container of the given size has room for. Idle, they take half.
func ConnsIn(container, cost int) int { return container / 2 / cost }

// UnreadIn is how much input the kernel may hold for paused connections before no more are accepted. The container
// pays for that too, and its processes each have a budget.
func UnreadIn(container int, b *Budget) int { return max(min(b.Limit(), Unlimited/2)*2, container/64) }
