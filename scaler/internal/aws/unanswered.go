package aws

import "unmoor.io/unmoor/scaler/internal/cloud"

// unansweredLaunch is a group's last launch while its outcome is unknown. Its token is kept so that
// asking for the same machines again cannot launch them twice.
type unansweredLaunch struct {
	cloud.Growth
	// from is the group's size before the launch.
	from int32
}

// takeToken forgets the group's launch, and returns its token if the growth is a repeat of it.
func (p *provider) takeToken(pool cloud.Pool, growth cloud.Growth) (token string) {
	p.unanswered.Update(pool.Name, func(last unansweredLaunch) unansweredLaunch {
		if last.from == pool.Desired && last.Zone == growth.Zone && last.Add == growth.Add {
			token = last.Token
		}
		return unansweredLaunch{}
	})
	return token
}

// forgetAnswered forgets the launch once the size has moved. A later growth is then for other machines.
func (p *provider) forgetAnswered(pool cloud.Pool) {
	p.unanswered.Update(pool.Name, func(last unansweredLaunch) unansweredLaunch {
		if last.from != pool.Desired {
			return unansweredLaunch{}
		}
		return last
	})
}
